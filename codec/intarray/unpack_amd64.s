//go:build !purego

#include "textflag.h"
#include "avx2_amd64.h"

// The AVX2 steps of decoding.

// LAYOUT prepares BYTES and CODES for fields of DX bits that start at bit R8. It overwrites AX, Y0 and Y1.
#define LAYOUT \
	IOTA(X1, Y1)                  \
	BROADCAST(DX, X0, Y0)         \
	VPMULLW Y0, Y1, Y1            \
	BROADCAST(R8, X0, Y0)         \
	VPADDD  Y0, Y1, Y1            \ // each field's first bit
	CONSTANT($7, X0, Y0)          \
	VPAND   Y0, Y1, Y9            \
	VPSRLD  $3, Y1, Y8            \
	VPSHUFD $0, Y8, Y0            \
	VPSUBD  Y0, Y8, Y8            \ // its first byte, counted from that of its half
	CONSTANT($0x01010101, X0, Y0) \
	VPMULLD Y0, Y8, Y8            \
	CONSTANT($0x03020100, X0, Y0) \
	VPADDD  Y0, Y8, Y8            \ // its four bytes
	MOVL    $-1, AX               \
	BZHIL   DX, AX, AX            \
	BROADCAST(AX, X10, Y10)       \
	LEAQ    (R8)(DX*4), R8        \
	SHRQ    $3, R8

// EACH does a step for four vectors in turn: with the vector's number, its register, and a spare one and an integer
// register of its own. Four chains that take turns leave the processor less to keep waiting than one after another.
#define EACH(STEP) \
	STEP(0, Y0, Y11, AX)  \
	STEP(1, Y1, Y12, R11) \
	STEP(2, Y2, Y13, R12) \
	STEP(3, Y3, Y14, R13)

#define STORE(i, v, t, r) VMOVDQU v, (32*i)(DI)

#define NEXT32(loop) \
	EACH(STORE)   \
	ADDQ $128, DI \
	SUBQ $32, CX  \
	JNZ  loop

// BYTES takes the next DX bytes of SI. Each half of the vector loads its own four fields,
// and so reads up to 16 bytes beyond them.
#define BYTES(i, v, t, r) \
	VBROADCASTI128 (SI), v              \
	VINSERTI128    $1, (SI)(R8*1), v, v \
	VPSHUFB        Y8, v, v             \
	ADDQ           DX, SI

#define CODES(i, v, t, r) \
	VPSRLVD Y9, v, v \
	VPAND   Y10, v, v

// EXPAND sets the lanes of y that the mask in r names to the next values of R10, which BX counts,
// and the others to Y5. R9 points to the expansions.
#define EXPAND(y, r) \
	SHLL      $5, r              \
	VMOVDQU   (R9)(r*1), Y7      \
	VPERMD    (R10)(BX*4), Y7, y \
	VBLENDVPS Y7, Y5, y, y       \
	POPCNTL   r, r               \
	ADDQ      r, BX

// ESCAPES are the codes above Y4. They are narrow, so a signed comparison does.
#define ESCAPES(i, v, t, r) \
	VPCMPGTD  Y4, v, t \
	VMOVMSKPS t, r

#define PATCH(i, v, t, r) \
	EXPAND(t, r) \
	VPADDD t, v, v

TEXT ·unpackPatchedVector(SB), NOSPLIT, $0-64
	MOVQ         dst+0(FP), DI
	MOVQ         n+8(FP), CX
	MOVQ         src+16(FP), SI
	MOVQ         bit+24(FP), R8
	MOVQ         width+32(FP), DX
	VBROADCASTSS base+40(FP), Y5
	MOVL         escape+44(FP), AX
	MOVQ         highs+48(FP), R10
	DECL         AX
	BROADCAST(AX, X4, Y4)
	LEAQ         ·expansions(SB), R9
	XORL         BX, BX
	LAYOUT

loop:
	EACH(BYTES)
	EACH(CODES)
	EACH(ESCAPES)
	EACH(PATCH)
	NEXT32(loop)
	MOVQ BX, used+56(FP)
	VZEROUPPER
	RET

#define SPREAD(i, v, t, r) \
	MOVBLZX i(SI), r \
	EXPAND(v, r)

TEXT ·spreadVector(SB), NOSPLIT, $0-48
	MOVQ         dst+0(FP), DI
	MOVQ         n+8(FP), CX
	MOVQ         bitmap+16(FP), SI
	MOVQ         values+24(FP), R10
	VBROADCASTSS common+32(FP), Y5
	LEAQ         ·expansions(SB), R9
	XORL         BX, BX

loop:
	EACH(SPREAD)
	ADDQ $4, SI
	NEXT32(loop)
	MOVQ BX, used+40(FP)
	VZEROUPPER
	RET

// A running sum is that of eight rows before, which Y6 has, plus the eight steps since. The sums of two and
// four steps come from the vector before, whose steps are in Y8, and its sums of two and four in Y9 and Y10.
#define WINDOW(v, before, bytes) \
	VPERM2I128 $0x21, v, before, Y7 \
	VMOVDQA    v, before            \
	VPALIGNR   $bytes, Y7, v, Y7    \
	VPADDD     Y7, v, v

#define SUM2(i, v, t, r) \
	VMOVDQU (32*i)(DI), t \
	VMOVDQA t, v          \
	WINDOW(v, Y8, 12)

#define SUM4(i, v, t, r) WINDOW(v, Y9, 8)

#define SUM8(i, v, t, r) \
	VPERM2I128 $0x21, v, Y10, Y7 \
	VMOVDQA    v, Y10            \
	VPADDD     Y7, v, v

#define CARRY(i, v, t, r) \
	VPADDD v, Y6, Y6 \
	VPSUBD t, Y6, v

TEXT ·runningSumsVector(SB), NOSPLIT, $0-28
	MOVQ         steps+0(FP), DI
	MOVQ         n+8(FP), CX
	VBROADCASTSS sum+16(FP), Y6
	VPXOR        Y8, Y8, Y8
	VPXOR        Y9, Y9, Y9
	VPXOR        Y10, Y10, Y10

loop:
	EACH(SUM2)
	EACH(SUM4)
	EACH(SUM8)
	EACH(CARRY)
	NEXT32(loop)
	VEXTRACTI128 $1, Y6, X6
	VPEXTRD      $3, X6, AX
	MOVL         AX, total+24(FP)
	VZEROUPPER
	RET
