package proc

import (
	"time"

	"golang.org/x/sys/unix"
)

const stateZombie = 5

// Read returns the state of pid, or false if there is no such process.
func Read(pid int) (Stat, bool) {
	info, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	if err != nil || int(info.Proc.P_pid) != pid {
		return Stat{}, false
	}
	return fromKinfo(info), true
}

func fromKinfo(info *unix.KinfoProc) Stat {
	pid := int(info.Proc.P_pid)
	sid, _ := unix.Getsid(pid)
	return Stat{
		ID:   ID{PID: pid, Start: uint64(info.Proc.P_starttime.Nano())},
		PPID: int(info.Eproc.Ppid), PGID: int(info.Eproc.Pgid), SID: sid,
		Name:   unix.ByteSliceToString(info.Proc.P_comm[:]),
		Zombie: info.Proc.P_stat == stateZombie,
		Kernel: pid == 0,
	}
}

// All returns every process that the caller can see.
func All() []Stat {
	infos, _ := unix.SysctlKinfoProcSlice("kern.proc.all")
	all := make([]Stat, len(infos))
	for i := range infos {
		all[i] = fromKinfo(&infos[i])
	}
	return all
}

// Argv returns the command line of pid; nil if it has none or is gone.
func Argv(pid int) []string {
	argv, _ := procArgs(pid)
	return argv
}

// Environ returns the environment that pid started with, if it can be read.
func Environ(pid int) []string {
	_, env := procArgs(pid)
	return env
}

func procArgs(pid int) (argv, env []string) {
	raw, _ := unix.SysctlRaw("kern.procargs2", pid)
	return parseProcArgs(raw)
}

// Now returns the present in the unit of ID.Start.
func Now() uint64 { return uint64(time.Now().UnixNano()) }

func childLister() func(int) []int { return childrenByScan() }

// Started returns when the process started.
func (id ID) Started() time.Time { return time.Unix(0, int64(id.Start)) }
