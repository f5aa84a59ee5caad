#include "textflag.h"

#define SYS_write 1

// The kernel calls handler(signal, info, context), with the arguments in DI, SI and
// DX, and restores every register afterwards. A siginfo_t has the signal's number at
// 0, its cause at 8, which is positive for the kernel itself, and the sender at 16.
TEXT handler<>(SB), NOSPLIT|NOFRAME, $0
	CMPL	8(SI), $0
	JGT	done
	MOVL	·ownPID(SB), AX
	CMPL	16(SI), AX
	JEQ	done
	MOVL	·pipe(SB), DI
	MOVL	$1, DX
	MOVL	$SYS_write, AX
	SYSCALL
done:
	RET

// func handlerAddress() uintptr
TEXT ·handlerAddress(SB), NOSPLIT, $0-8
	LEAQ	handler<>(SB), AX
	MOVQ	AX, ret+0(FP)
	RET
