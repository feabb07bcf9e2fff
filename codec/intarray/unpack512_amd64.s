//go:build !purego

#include "textflag.h"
#include "avx512_amd64.h"

// The AVX-512 steps of decoding.

DATA  laneIota<>+0(SB)/8, $0x0000000100000000
DATA  laneIota<>+8(SB)/8, $0x0000000300000002
DATA  laneIota<>+16(SB)/8, $0x0000000500000004
DATA  laneIota<>+24(SB)/8, $0x0000000700000006
DATA  laneIota<>+32(SB)/8, $0x0000000900000008
DATA  laneIota<>+40(SB)/8, $0x0000000b0000000a
DATA  laneIota<>+48(SB)/8, $0x0000000d0000000c
DATA  laneIota<>+56(SB)/8, $0x0000000f0000000e
GLOBL laneIota<>(SB), RODATA|NOPTR, $64

DATA  fieldBytes<>+0(SB)/4, $7
DATA  fieldBytes<>+4(SB)/4, $0x01010101
DATA  fieldBytes<>+8(SB)/4, $0x03020100
GLOBL fieldBytes<>(SB), RODATA|NOPTR, $12

// LAYOUT prepares FIELDS16 for fields of DX bits that start at bit R8. Sixteen take 2*DX bytes,
// so every vector starts at the same bit of a byte. It overwrites AX and Z0.
#define LAYOUT \
	VPBROADCASTD  DX, Z0                       \
	VPMULLW       laneIota<>(SB), Z0, Z2       \
	VPBROADCASTD  R8, Z0                       \
	VPADDD        Z0, Z2, Z2                   \ // each field's first bit
	VPANDD.BCST   fieldBytes<>+0(SB), Z2, Z3   \
	VPSRLD        $3, Z2, Z2                   \
	VPMULLD.BCST  fieldBytes<>+4(SB), Z2, Z2   \
	VPADDD.BCST   fieldBytes<>+8(SB), Z2, Z2   \ // its four bytes
	MOVL          $-1, AX                      \
	BZHIL         DX, AX, AX                   \
	VPBROADCASTD  AX, Z4

#define FIELDS16 \
	VPERMB  Z0, Z2, Z0 \
	VPSRLVD Z3, Z0, Z0 \
	VPANDD  Z4, Z0, Z0

#define UNPACK16 \
	FIELDS16 \
	VPADDD Z5, Z0, Z0

// unpack512 reads no byte beyond the last field, and takes any positive n.
TEXT ·unpack512(SB), NOSPLIT, $0-44
	MOVQ         dst+0(FP), DI
	MOVQ         n+8(FP), CX
	MOVQ         src+16(FP), SI
	MOVQ         bit+24(FP), R8
	MOVQ         width+32(FP), DX
	VBROADCASTSS base+40(FP), Z5
	LAYOUT
	LEAQ         1(DX)(DX*1), BX
	FIRST(BX, K1)
	MOVQ         CX, R9
	IMULQ        DX, R9
	SHRQ         $3, R9
	LEAQ         -128(SI)(R9*1), R9 // up to here, two whole vectors can be read

bulk:
	CMPQ      SI, R9
	JGT       loop
	VMOVDQU8  (SI), Z0
	UNPACK16
	VMOVDQU32 Z0, (DI)
	VMOVDQU8  (SI)(DX*2), Z0
	UNPACK16
	VMOVDQU32 Z0, 64(DI)
	LEAQ      (SI)(DX*4), SI
	ADDQ      $128, DI
	SUBQ      $32, CX
	JMP       bulk

loop:
	CMPQ       CX, $16
	JLE        last
	VMOVDQU8.Z (SI), K1, Z0
	UNPACK16
	VMOVDQU32  Z0, (DI)
	LEAQ       (SI)(DX*2), SI
	ADDQ       $64, DI
	SUBQ       $16, CX
	JMP        loop

last:
	IMULQ      CX, DX
	LEAQ       7(DX)(R8*1), DX
	SHRQ       $3, DX
	FIRST(DX, K1)
	FIRST(CX, K2)
	VMOVDQU8.Z (SI), K1, Z0
	UNPACK16
	VMOVDQU32  Z0, K2, (DI)
	VZEROUPPER
	RET

// sumFields512 takes any n from 0 to 64. R9 has a bit for each field that is still to come.
TEXT ·sumFields512(SB), NOSPLIT, $0-56
	MOVQ         src+0(FP), SI
	MOVQ         bit+8(FP), R8
	MOVQ         n+16(FP), CX
	MOVQ         width+24(FP), DX
	VPBROADCASTD limit+32(FP), Z5
	LAYOUT
	VPXORD       Z1, Z1, Z1
	XORL         DI, DI
	MOVQ         $-1, R9
	BZHIQ        CX, R9, R9

loop:
	KMOVW   R9, K2
	VMOVDQU (SI), Y0
	FIELDS16
	VPADDD  Z0, Z1, K2, Z1
	VPCMPUD $5, Z5, Z0, K2, K3
	KMOVW   K3, AX
	POPCNTL AX, AX
	ADDQ    AX, DI
	LEAQ    (SI)(DX*2), SI
	SHRQ    $16, R9
	JNZ     loop

	VEXTRACTI64X4 $1, Z1, Y0
	VPADDD        Y0, Y1, Y1
	VEXTRACTI128  $1, Y1, X0
	VPADDD        X0, X1, X1
	VPSHUFD       $0x4e, X1, X0
	VPADDD        X0, X1, X1
	VPSRLQ        $32, X1, X0
	VPADDD        X0, X1, X1
	VMOVD         X1, AX
	MOVQ          AX, sum+40(FP)
	MOVQ          DI, reaching+48(FP)
	VZEROUPPER
	RET

// EACH does a step for four vectors in turn: with the vector's number, its register, and two spare ones and
// a mask of its own. Four chains that take turns leave the processor less to keep waiting than one after another.
#define EACH(STEP) \
	STEP(0, Z12, Z16, Z20, K1) \
	STEP(1, Z13, Z17, Z21, K2) \
	STEP(2, Z14, Z18, Z22, K6) \
	STEP(3, Z15, Z19, Z23, K7)

#define STORE(i, v, t, u, k) VMOVDQU32 v, (64*i)(DI)

#define NEXT64(loop) \
	EACH(STORE)   \
	ADDQ $256, DI \
	SUBQ $64, CX  \
	JNZ  loop

// In groups of 2, 4, 8 and 16, the upper half adds the last sum of the lower. Z6 has the total.
#define SUM2(i, v, t, u, k) \
	VMOVDQU32 (64*i)(DI), v \
	VPSLLQ    $32, v, t     \
	VPADDD    v, t, t

#define SUM4(i, v, t, u, k) \
	VPSHUFD $0x55, t, u \
	VPADDD  u, t, K3, t

#define SUM8(i, v, t, u, k) \
	VPERMD t, Z8, u \
	VPADDD u, t, K4, t

#define SUM16(i, v, t, u, k) \
	VPERMD t, Z9, u \
	VPADDD u, t, K5, t

#define CARRY(i, v, t, u, k) \
	VPERMD t, Z10, u \
	VPSUBD v, t, v   \
	VPADDD Z6, v, v  \
	VPADDD u, Z6, Z6

TEXT ·runningSums512(SB), NOSPLIT, $0-28
	MOVQ         steps+0(FP), DI
	MOVQ         n+8(FP), CX
	VBROADCASTSS sum+16(FP), Z6
	MOVL         $0xcccc, AX
	KMOVW        AX, K3
	MOVL         $0xf0f0, AX
	KMOVW        AX, K4
	MOVL         $0xff00, AX
	KMOVW        AX, K5
	CONSTANT(15, Z10)
	CONSTANT(7, Z9)
	CONSTANT(3, Z8)
	MOVL         $11, AX
	VPBROADCASTD AX, K5, Z8

loop:
	EACH(SUM2)
	EACH(SUM4)
	EACH(SUM8)
	EACH(SUM16)
	EACH(CARRY)
	NEXT64(loop)
	VMOVD X6, AX
	MOVL  AX, total+24(FP)
	VZEROUPPER
	RET

// EXPAND sets the lanes of z that k and AX name to the next values of R10, which BX counts, and the others to Z5.
#define EXPAND(z, spare, k) \
	VMOVDQU32 (R10)(BX*4), spare \
	VMOVDQA32 Z5, z              \
	VPEXPANDD spare, k, z        \
	POPCNTL   AX, AX             \
	ADDQ      AX, BX

#define SPREAD(i, v, t, u, k) \
	MOVWLZX (2*i)(SI), AX \
	KMOVW   AX, k         \
	EXPAND(v, u, k)

TEXT ·spread512(SB), NOSPLIT, $0-48
	MOVQ         dst+0(FP), DI
	MOVQ         n+8(FP), CX
	MOVQ         bitmap+16(FP), SI
	MOVQ         values+24(FP), R10
	VBROADCASTSS common+32(FP), Z5
	XORL         BX, BX

loop:
	EACH(SPREAD)
	ADDQ $8, SI
	NEXT64(loop)
	MOVQ BX, used+40(FP)
	VZEROUPPER
	RET

#define BYTES(i, v, t, u, k) \
	VMOVDQU (SI), Y0       \
	LEAQ    (SI)(DX*2), SI \
	VPERMB  Z0, Z2, v

#define CODES(i, v, t, u, k) \
	VPSRLVD Z3, v, v \
	VPANDD  Z4, v, v

#define ESCAPES(i, v, t, u, k) VPCMPUD $5, Z7, v, k

#define PATCH(i, v, t, u, k) \
	KMOVW k, AX     \
	EXPAND(t, u, k) \
	VPADDD t, v, v

TEXT ·unpackPatched512(SB), NOSPLIT, $0-64
	MOVQ         dst+0(FP), DI
	MOVQ         n+8(FP), CX
	MOVQ         src+16(FP), SI
	MOVQ         bit+24(FP), R8
	MOVQ         width+32(FP), DX
	VBROADCASTSS base+40(FP), Z5
	VBROADCASTSS escape+44(FP), Z7
	MOVQ         highs+48(FP), R10
	LAYOUT
	XORL         BX, BX

loop:
	EACH(BYTES)
	EACH(CODES)
	EACH(ESCAPES)
	EACH(PATCH)
	NEXT64(loop)
	MOVQ BX, used+56(FP)
	VZEROUPPER
	RET
