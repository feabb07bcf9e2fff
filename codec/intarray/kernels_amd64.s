//go:build !purego

#include "go_asm.h"
#include "textflag.h"
#include "avx2_amd64.h"

// AVX2 kernels. Counts are positive multiples of the step that kernels.go names for each.

// The 64-bit minimum and maximum, which AVX2 lacks.
#define MINQ(src, acc, _) \
	VPCMPGTQ  src, acc, Y7 \
	VBLENDVPD Y7, src, acc, acc

#define MAXQ(src, acc, _) \
	VPCMPGTQ  acc, src, Y7 \
	VBLENDVPD Y7, src, acc, acc

#define MINMAX(loop, SPREAD, MIN, MAX) \
	SPREAD  X6, Y6         \
	VPXOR   (SI), Y6, Y0   \
	VMOVDQA Y0, Y1         \
	VMOVDQA Y0, Y2         \
	VMOVDQA Y0, Y3         \
loop:                      \
	VPXOR   (SI), Y6, Y4   \
	VPXOR   32(SI), Y6, Y5 \
	MIN(Y4, Y0, Y0)        \
	MAX(Y4, Y1, Y1)        \
	MIN(Y5, Y2, Y2)        \
	MAX(Y5, Y3, Y3)        \
	ADDQ    $64, SI        \
	SUBQ    $64, CX        \
	JNZ     loop           \
	MIN(Y2, Y0, Y0)        \
	MAX(Y3, Y1, Y1)        \
	VMOVDQU Y0, (DI)       \
	VMOVDQU Y1, 32(DI)     \
	VZEROUPPER             \
	RET

#define MINB(a, b, c) VPMINSB a, b, c
#define MAXB(a, b, c) VPMAXSB a, b, c
#define MINW(a, b, c) VPMINSW a, b, c
#define MAXW(a, b, c) VPMAXSW a, b, c
#define MIND(a, b, c) VPMINSD a, b, c
#define MAXD(a, b, c) VPMAXSD a, b, c

// found receives a vector of minima and one of maxima, both still flipped.
TEXT ·minMaxVector(SB), NOSPLIT, $0-40
	MOVQ  found+0(FP), DI
	MOVQ  src+8(FP), SI
	MOVQ  bytes+16(FP), CX
	MOVQ  flip+24(FP), AX
	MOVQ  size+32(FP), DX
	VMOVQ AX, X6
	CMPQ  DX, $4
	JEQ   size4
	JGT   size8
	CMPQ  DX, $2
	JEQ   size2
	MINMAX(loop1, VPBROADCASTB, MINB, MAXB)

size2:
	MINMAX(loop2, VPBROADCASTW, MINW, MAXW)

size4:
	MINMAX(loop4, VPBROADCASTD, MIND, MAXD)

size8:
	MINMAX(loop8, VPBROADCASTQ, MINQ, MAXQ)

// NEXT8 stores Y0 as the next eight 32-bit lanes, and loops or returns.
#define NEXT8(loop, srcStep) \
	VMOVDQU Y0, (DI)     \
	ADDQ    $srcStep, SI \
	ADDQ    $32, DI      \
	SUBQ    $8, CX       \
	JNZ     loop         \
	VZEROUPPER           \
	RET

// Narrow values are subtracted at their own width, where the difference is unsigned.
TEXT ·toOffsetsVector(SB), NOSPLIT, $0-40
	MOVQ dst+0(FP), DI
	MOVQ src+8(FP), SI
	MOVQ n+16(FP), CX
	MOVL base+24(FP), AX
	MOVQ size+32(FP), DX
	BROADCAST(AX, X6, Y6)
	CMPQ DX, $4
	JEQ  size4
	JGT  size8
	CMPQ DX, $2
	JEQ  words
	VPBROADCASTB X6, X6

size1:
	VMOVQ     (SI), X0
	VPSUBB    X6, X0, X0
	VPMOVZXBD X0, Y0
	NEXT8(size1, 8)

words:
	VPBROADCASTW X6, X6

size2:
	VMOVDQU   (SI), X0
	VPSUBW    X6, X0, X0
	VPMOVZXWD X0, Y0
	NEXT8(size2, 16)

size4:
	VMOVDQU (SI), Y0
	VPSUBD  Y6, Y0, Y0
	NEXT8(size4, 32)

size8:
	VMOVDQU (SI), Y0
	VSHUFPS $0x88, 32(SI), Y0, Y0
	VPERMQ  $0xd8, Y0, Y0
	VPSUBD  Y6, Y0, Y0
	NEXT8(size8, 64)

// size is 1, 2 or 8: 32-bit values are decoded in place.
TEXT ·fromOffsetsVector(SB), NOSPLIT, $0-40
	MOVQ  dst+0(FP), DI
	MOVQ  src+8(FP), SI
	MOVQ  n+16(FP), CX
	MOVQ  base+24(FP), AX
	MOVQ  size+32(FP), DX
	VMOVQ AX, X6
	CMPQ  DX, $2
	JEQ   words
	JGT   quads
	VPBROADCASTB X6, Y6

size1:
	VMOVDQU   (SI), Y0
	VMOVDQU   64(SI), Y1
	VPACKUSDW 32(SI), Y0, Y0
	VPACKUSDW 96(SI), Y1, Y1
	VPACKUSWB Y1, Y0, Y0
	VPERMQ    $0xd8, Y0, Y0
	VPSHUFD   $0xd8, Y0, Y0
	VPADDB    Y6, Y0, Y0
	SUBQ      $24, CX
	NEXT8(size1, 128)

words:
	VPBROADCASTW X6, Y6

size2:
	VMOVDQU   (SI), Y0
	VPACKUSDW 32(SI), Y0, Y0
	VPERMQ    $0xd8, Y0, Y0
	VPADDW    Y6, Y0, Y0
	SUBQ      $8, CX
	NEXT8(size2, 64)

quads:
	VPBROADCASTQ X6, Y6

size8:
	VPMOVZXDQ (SI), Y1
	VPMOVZXDQ 16(SI), Y0
	VPADDQ    Y6, Y1, Y1
	VPADDQ    Y6, Y0, Y0
	VMOVDQU   Y1, (DI)
	ADDQ      $32, DI
	NEXT8(size8, 32)

// EACH4 does a step at the offsets of four vectors.
#define EACH4(STEP) \
	STEP(0)  \
	STEP(32) \
	STEP(64) \
	STEP(96)

#define ADD8(at) \
	VPADDD  at(SI), Y6, Y0 \
	VMOVDQU Y0, at(DI)

#define FILL8(at) VMOVDQU Y0, at(DI)

TEXT ·addVector(SB), NOSPLIT, $0-28
	MOVQ dst+0(FP), DI
	MOVQ src+8(FP), SI
	MOVQ n+16(FP), CX
	VBROADCASTSS c+24(FP), Y6

by32:
	CMPQ    CX, $32
	JLE     by8
	EACH4(ADD8)
	ADDQ    $128, SI
	ADDQ    $128, DI
	SUBQ    $32, CX
	JMP     by32

by8:
	VPADDD (SI), Y6, Y0
	NEXT8(by8, 32)

TEXT ·fillVector(SB), NOSPLIT, $0-20
	MOVQ dst+0(FP), DI
	MOVQ n+8(FP), CX
	VBROADCASTSS v+16(FP), Y0

by32:
	CMPQ    CX, $32
	JLE     by8
	EACH4(FILL8)
	ADDQ    $128, DI
	SUBQ    $32, CX
	JMP     by32

by8:
	NEXT8(by8, 0)

TEXT ·differencesVector(SB), NOSPLIT, $0-24
	MOVQ dst+0(FP), DI
	MOVQ src+8(FP), SI
	MOVQ n+16(FP), CX

loop:
	VMOVDQU 4(SI), Y0
	VPSUBD  (SI), Y0, Y0
	NEXT8(loop, 32)

// With the top bits of from and span flipped, a signed comparison is the unsigned one.
#define OUTSIDE(at, y) \
	VPADDD   at(SI), Y6, y \
	VPCMPGTD Y7, y, y

#define MARK32(at, reg) \
	OUTSIDE(at, Y0)         \
	OUTSIDE(at+32, Y1)      \
	OUTSIDE(at+64, Y2)      \
	OUTSIDE(at+96, Y3)      \
	VPACKSSDW Y1, Y0, Y0    \
	VPACKSSDW Y3, Y2, Y2    \
	VPACKSSWB Y2, Y0, Y0    \
	VPERMQ    $0xd8, Y0, Y0 \
	VPSHUFD   $0xd8, Y0, Y0 \
	VPMOVMSKB Y0, reg

TEXT ·markOutsideVector(SB), NOSPLIT, $0-40
	MOVQ marks+0(FP), DI
	MOVQ src+8(FP), SI
	MOVQ n+16(FP), CX
	MOVL from+24(FP), AX
	MOVL span+28(FP), BX
	NEGL AX
	BTCL $31, AX
	BTCL $31, BX
	BROADCAST(AX, X6, Y6)
	BROADCAST(BX, X7, Y7)
	XORL DX, DX

loop:
	MARK32(0, AX)
	MARK32(128, BX)
	SHLQ    $32, BX
	ORQ     BX, AX
	MOVQ    AX, (DI)
	POPCNTQ AX, AX
	ADDQ    AX, DX
	ADDQ    $256, SI
	ADDQ    $8, DI
	SUBQ    $64, CX
	JNZ     loop
	MOVQ    DX, count+32(FP)
	VZEROUPPER
	RET

// MARK4 adds the marks of four 64-bit values to BX.
#define MARK4(at) \
	VPADDQ    at(SI), Y6, Y0 \
	VPCMPGTQ  Y7, Y0, Y0     \
	VMOVMSKPD Y0, AX         \
	SHLL      $(at/8), AX    \
	ORL       AX, BX

TEXT ·markOutsideWideVector(SB), NOSPLIT, $0-48
	MOVQ         marks+0(FP), DI
	MOVQ         src+8(FP), SI
	MOVQ         n+16(FP), CX
	MOVQ         from+24(FP), AX
	MOVQ         span+32(FP), BX
	NEGQ         AX
	BTCQ         $63, AX
	BTCQ         $63, BX
	VMOVQ        AX, X6
	VMOVQ        BX, X7
	VPBROADCASTQ X6, Y6
	VPBROADCASTQ X7, Y7
	XORL         DX, DX

loop:
	XORL    BX, BX
	EACH4(MARK4)
	MOVW    BX, (DI)
	POPCNTL BX, BX
	ADDQ    BX, DX
	ADDQ    $128, SI
	ADDQ    $2, DI
	SUBQ    $16, CX
	JNZ     loop
	MOVQ    DX, count+40(FP)
	VZEROUPPER
	RET

#define OR16(at) \
	VPOR (2*at)(SI), Y0, Y0 \
	VPOR (2*at+32)(SI), Y0, Y0

TEXT ·segmentWidthsVector(SB), NOSPLIT, $0-24
	MOVQ widths+0(FP), DI
	MOVQ src+8(FP), SI
	MOVQ n+16(FP), CX

loop:
	VPXOR        Y0, Y0, Y0
	EACH4(OR16)
	VEXTRACTI128 $1, Y0, X1
	VPOR         X1, X0, X0
	VPSHUFD      $0x4e, X0, X1
	VPOR         X1, X0, X0
	VMOVQ        X0, AX
	RORXQ        $32, AX, BX
	ORL          BX, AX
	LEAQ         1(AX)(AX*1), AX // the top bit of 2x+1 is at the length of x
	BSRQ         AX, AX
	MOVB         AX, (DI)
	ADDQ         $256, SI
	INCQ         DI
	SUBQ         $64, CX
	JNZ          loop
	VZEROUPPER
	RET

// A run is written 16 lanes at a time, so this stops before the first that ends beyond limit.
TEXT ·fillRunsVector(SB), NOSPLIT, $0-64
	MOVQ dst+0(FP), DI
	MOVQ limit+8(FP), R8
	MOVQ at+16(FP), AX
	MOVQ values+24(FP), SI
	MOVQ ends+32(FP), R9
	MOVQ n+40(FP), CX
	XORL DX, DX

run:
	CMPQ         DX, CX
	JGE          done
	MOVL         (R9)(DX*4), BX
	CMPQ         BX, R8
	JGT          done
	VPBROADCASTD (SI)(DX*4), Y0

store:
	VMOVDQU Y0, (DI)(AX*4)
	VMOVDQU Y0, 32(DI)(AX*4)
	ADDQ    $16, AX
	CMPQ    AX, BX
	JLT     store
	MOVQ    BX, AX
	INCQ    DX
	JMP     run

done:
	MOVQ DX, runs+48(FP)
	MOVQ AX, end+56(FP)
	VZEROUPPER
	RET

TEXT ·shiftAndAddVector(SB), NOSPLIT, $0-24
	MOVQ         values+0(FP), DI
	MOVQ         n+8(FP), CX
	VBROADCASTSS shift+16(FP), Y6
	VBROADCASTSS c+20(FP), Y7

loop:
	VMOVDQU (DI), Y0
	VPSLLVD Y6, Y0, Y0
	VPADDD  Y7, Y0, Y0
	NEXT8(loop, 0)

TEXT ·toCodesVector(SB), NOSPLIT, $0-28
	MOVQ         offsets+0(FP), DI
	MOVQ         n+8(FP), CX
	VBROADCASTSS fill+16(FP), Y5
	VBROADCASTSS escape+20(FP), Y6
	VBROADCASTSS mask+24(FP), Y7

loop:
	VMOVDQU  (DI), Y1
	VPSUBD   Y5, Y1, Y0
	VPMINUD  Y6, Y0, Y0
	VPCMPEQD Y6, Y0, Y2
	VPAND    Y7, Y1, Y1
	VPAND    Y2, Y1, Y1
	VPADDD   Y1, Y0, Y0
	NEXT8(loop, 0)

TEXT ·prefetch(SB), NOSPLIT, $0-24
	MOVQ       a+0(FP), AX
	MOVQ       b+8(FP), BX
	MOVQ       c+16(FP), CX
	PREFETCHT0 (AX)
	PREFETCHT0 (BX)
	PREFETCHT0 (CX)
	RET

// prefetchDense stops at the first row that is not below limit, or not in a dense block.
TEXT ·prefetchDense(SB), NOSPLIT, $0-32
	MOVQ direct+0(FP), DI
	MOVQ limit+8(FP), R8
	MOVQ rows+16(FP), SI
	MOVQ n+24(FP), CX

loop:
	MOVQ       (SI), AX
	CMPQ       AX, R8
	JCC        done
	MOVQ       AX, BX
	SHRQ       $const_blockShift, BX
	IMULQ      $directBlock__size, BX
	MOVQ       directBlock_packed(DI)(BX*1), DX
	TESTQ      DX, DX
	JZ         done
	ANDL       $(const_blockRows-1), AX
	IMULL      directBlock_width(DI)(BX*1), AX
	SHRL       $3, AX
	PREFETCHT0 (DX)(AX*1)
	ADDQ       $8, SI
	DECQ       CX
	JNZ        loop

done:
	RET
