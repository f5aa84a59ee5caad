package proc

import (
	"strings"
	"time"
)

// ContainerParent is the name of the process that podman makes the parent of each container.
// When the container has ended, it has podman unmount it, free its ports and, for --rm, its name.
const ContainerParent = "conmon"

// containerCleanupTakes bounds the wait for that.
const containerCleanupTakes = 5 * time.Second

// splitContainerCleaners splits a list in which each process comes after its parent. The cleaners are
// the containers' parents, and the clean-ups that those have started. What runs in a container is among the rest.
func splitContainerCleaners(all []Stat) (cleaners, rest []Stat) {
	isParent := map[int]bool{}
	inCleanup := map[int]bool{}
	for _, st := range all {
		startsCleanup := isParent[st.PPID] && strings.Contains(strings.Join(Argv(st.PID), " "), " container cleanup ")
		inCleanup[st.PID] = startsCleanup || inCleanup[st.PPID]
		isParent[st.PID] = st.Name == ContainerParent
		if isParent[st.PID] || inCleanup[st.PID] {
			cleaners = append(cleaners, st)
		} else {
			rest = append(rest, st)
		}
	}
	return cleaners, rest
}
