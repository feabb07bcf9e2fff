//go:build !purego

#include "textflag.h"

// AVX-512 kernels, for the steps of decoding and encoding that AVX2 leaves slowest.

DATA  byteIota<>+0(SB)/8, $0x0706050403020100
DATA  byteIota<>+8(SB)/8, $0x0f0e0d0c0b0a0908
DATA  byteIota<>+16(SB)/8, $0x1716151413121110
DATA  byteIota<>+24(SB)/8, $0x1f1e1d1c1b1a1918
DATA  byteIota<>+32(SB)/8, $0x2726252423222120
DATA  byteIota<>+40(SB)/8, $0x2f2e2d2c2b2a2928
DATA  byteIota<>+48(SB)/8, $0x3736353433323130
DATA  byteIota<>+56(SB)/8, $0x3f3e3d3c3b3a3938
GLOBL byteIota<>(SB), RODATA|NOPTR, $64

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

// FIRST sets the lowest n bits of a mask register. It overwrites AX.
#define FIRST(n, k) \
	MOVQ  $-1, AX   \
	BZHIQ n, AX, AX \
	KMOVQ AX, k

#define CONSTANT(constant, z) \
	MOVL         $constant, AX \
	VPBROADCASTD AX, z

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

// packBytes512 packs fields of up to 8 bits, and writes up to 8 bytes past them.
TEXT ·packBytes512(SB), NOSPLIT, $0-32
	MOVQ  dst+0(FP), DI
	MOVQ  src+8(FP), SI
	MOVQ  n+16(FP), CX
	MOVQ  width+24(FP), DX
	MOVQ  $-1, R8
	BZHIQ DX, R8, R8
	MOVQ  $0x0101010101010101, AX
	IMULQ AX, R8

loop:
	VMOVDQU32 (SI), Z0
	VPMOVDB   Z0, X0
	VMOVQ     X0, AX
	VPEXTRQ   $1, X0, BX
	PEXTQ     R8, AX, AX
	PEXTQ     R8, BX, BX
	MOVQ      AX, (DI)
	MOVQ      BX, (DI)(DX*1)
	LEAQ      (DI)(DX*2), DI
	ADDQ      $64, SI
	SUBQ      $16, CX
	JNZ       loop
	VZEROUPPER
	RET

#define MARK16(at, k) \
	VPADDD  at(SI), Z6, Z0 \
	VPCMPUD $6, Z7, Z0, k

TEXT ·markOutside512(SB), NOSPLIT, $0-40
	MOVQ         marks+0(FP), DI
	MOVQ         src+8(FP), SI
	MOVQ         n+16(FP), CX
	MOVL         from+24(FP), AX
	MOVL         span+28(FP), BX
	NEGL         AX
	VPBROADCASTD AX, Z6
	VPBROADCASTD BX, Z7
	XORL         DX, DX

loop:
	MARK16(0, K1)
	MARK16(64, K2)
	MARK16(128, K3)
	MARK16(192, K4)
	KUNPCKWD K1, K2, K1
	KUNPCKWD K3, K4, K3
	KUNPCKDQ K1, K3, K1
	KMOVQ    K1, AX
	MOVQ     AX, (DI)
	POPCNTQ  AX, AX
	ADDQ     AX, DX
	ADDQ     $256, SI
	ADDQ     $8, DI
	SUBQ     $64, CX
	JNZ      loop
	MOVQ     DX, count+32(FP)
	VZEROUPPER
	RET

#define PLACES16(i) \
	VEXTRACTI32X4 $i, Z0, X1  \
	KSHIFTRQ      $16, K2, K2 \
	VPMOVZXBD     X1, Z1      \
	VPADDD        Z6, Z1, Z1  \
	VMOVDQU32     Z1, K2, (64*i)(DI)

// Each word's ones are written sixteen at a time.
TEXT ·findOnes512(SB), NOSPLIT, $0-32
	MOVQ         dst+0(FP), DI
	MOVQ         n+8(FP), CX
	MOVQ         bitmap+16(FP), SI
	MOVQ         bit+24(FP), BX
	MOVQ         BX, DX
	SHRQ         $6, DX
	LEAQ         (SI)(DX*8), SI
	SHLQ         $6, DX
	SHRXQ        BX, (SI), R8
	SHLXQ        BX, R8, R8
	VMOVDQU8     byteIota<>(SB), Z7
	VPBROADCASTD DX, Z6
	CONSTANT(64, Z5)

word:
	POPCNTQ       R8, BX
	JZ            next
	CMPQ          BX, CX
	CMOVQGT       CX, BX
	FIRST(BX, K2)
	KMOVQ         R8, K1
	VPCOMPRESSB   Z7, K1, Z0
	VPMOVZXBD     X0, Z1
	VPADDD        Z6, Z1, Z1
	VMOVDQU32     Z1, K2, (DI)
	PLACES16(1)
	CMPQ          BX, $32
	JLE           written
	PLACES16(2)
	PLACES16(3)

written:
	LEAQ (DI)(BX*4), DI
	SUBQ BX, CX
	JZ   done

next:
	ADDQ   $8, SI
	MOVQ   (SI), R8
	VPADDD Z5, Z6, Z6
	JMP    word

done:
	VZEROUPPER
	RET

#define KEEP16(i) \
	MOVWLZX     (2*i)(R8), AX  \
	KMOVW       AX, K1         \
	VMOVDQU32   (64*i)(SI), Z0 \
	VPCOMPRESSD Z0, K1, Z0     \
	VMOVDQU32   Z0, (DI)(DX*4) \
	POPCNTL     AX, AX         \
	ADDQ        AX, DX

TEXT ·keepMarked512(SB), NOSPLIT, $0-40
	MOVQ dst+0(FP), DI
	MOVQ src+8(FP), SI
	MOVQ marks+16(FP), R8
	MOVQ n+24(FP), CX
	XORL DX, DX

loop:
	CMPQ (R8), $0
	JEQ  next
	KEEP16(0)
	KEEP16(1)
	KEEP16(2)
	KEEP16(3)

next:
	ADDQ $8, R8
	ADDQ $256, SI
	SUBQ $64, CX
	JNZ  loop
	MOVQ DX, kept+32(FP)
	VZEROUPPER
	RET

// PREPARE_SUMS prepares SUMS16. It overwrites AX.
#define PREPARE_SUMS \
	MOVL         $0xcccc, AX \
	KMOVW        AX, K3      \
	MOVL         $0xf0f0, AX \
	KMOVW        AX, K4      \
	MOVL         $0xff00, AX \
	KMOVW        AX, K5      \
	CONSTANT(15, Z10)          \
	CONSTANT(7, Z9)            \
	CONSTANT(3, Z8)            \
	MOVL         $11, AX     \
	VPBROADCASTD AX, K5, Z8

// SUMS16 keeps the total in Z6. In groups of 2, 4, 8 and 16, the upper half adds the last sum of the lower.
#define SUMS16 \
	VPSLLQ  $32, Z0, Z1     \
	VPADDD  Z0, Z1, Z1      \
	VPSHUFD $0x55, Z1, Z11  \
	VPADDD  Z11, Z1, K3, Z1 \
	VPERMD  Z1, Z8, Z11     \
	VPADDD  Z11, Z1, K4, Z1 \
	VPERMD  Z1, Z9, Z11     \
	VPADDD  Z11, Z1, K5, Z1 \
	VPERMD  Z1, Z10, Z11    \
	VPSUBD  Z0, Z6, Z0      \
	VPADDD  Z1, Z0, Z0      \
	VPADDD  Z11, Z6, Z6

// EXPAND16 sets the lanes of z that K2 and AX name to the next values of R10, which BX counts, and the others to Z5.
#define EXPAND16(z) \
	VMOVDQU32 (R10)(BX*4), Z11 \
	VMOVDQA32 Z5, z            \
	VPEXPANDD Z11, K2, z       \
	POPCNTL   AX, AX           \
	ADDQ      AX, BX

// REPEAT stores what STEP leaves in Z0, until CX values are at DI.
#define REPEAT(loop, STEP) \
loop:                  \
	STEP               \
	VMOVDQU32 Z0, (DI) \
	ADDQ      $64, DI  \
	SUBQ      $16, CX  \
	JNZ       loop

#define STEPS16 \
	VMOVDQU32 (DI), Z0 \
	SUMS16

TEXT ·runningSums512(SB), NOSPLIT, $0-28
	MOVQ         steps+0(FP), DI
	MOVQ         n+8(FP), CX
	VBROADCASTSS sum+16(FP), Z6
	PREPARE_SUMS
	REPEAT(loop, STEPS16)
	VMOVD        X6, AX
	MOVL         AX, total+24(FP)
	VZEROUPPER
	RET

#define SPREAD16 \
	MOVWLZX (SI), AX \
	KMOVW   AX, K2   \
	ADDQ    $2, SI   \
	EXPAND16(Z0)

TEXT ·spread512(SB), NOSPLIT, $0-48
	MOVQ         dst+0(FP), DI
	MOVQ         n+8(FP), CX
	MOVQ         bitmap+16(FP), SI
	MOVQ         values+24(FP), R10
	VBROADCASTSS common+32(FP), Z5
	XORL         BX, BX
	REPEAT(loop, SPREAD16)
	MOVQ         BX, used+40(FP)
	VZEROUPPER
	RET

// PATCHED16 takes codes from Z7 up for escapes.
#define PATCHED16 \
	VMOVDQU    (SI), Y0       \
	LEAQ       (SI)(DX*2), SI \
	FIELDS16                  \
	VPCMPUD    $5, Z7, Z0, K2 \
	KMOVW      K2, AX         \
	EXPAND16(Z1)              \
	VPADDD     Z1, Z0, Z0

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
	REPEAT(loop, PATCHED16)
	MOVQ         BX, used+56(FP)
	VZEROUPPER
	RET
