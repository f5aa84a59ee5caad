#include "textflag.h"

#define SYS_write 64

// The kernel calls handler(signal, info, context), with the arguments in R0, R1 and
// R2, and restores every register afterwards. A siginfo_t has the signal's number at
// 0, its cause at 8, which is positive for the kernel itself, and the sender at 16.
TEXT handler<>(SB), NOSPLIT|NOFRAME, $0
	MOVW	8(R1), R3
	CMPW	$0, R3
	BGT	done
	MOVW	16(R1), R3
	MOVW	·ownPID(SB), R4
	CMPW	R3, R4
	BEQ	done
	MOVW	·pipe(SB), R0
	MOVD	$1, R2
	MOVD	$SYS_write, R8
	SVC
done:
	RET

// func handlerAddress() uintptr
TEXT ·handlerAddress(SB), NOSPLIT, $0-8
	MOVD	$handler<>(SB), R0
	MOVD	R0, ret+0(FP)
	RET
