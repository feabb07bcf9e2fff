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

// FIRST sets the lowest n bits of a mask register. It overwrites AX.
#define FIRST(n, k) \
	MOVQ  $-1, AX   \
	BZHIQ n, AX, AX \
	KMOVQ AX, k

#define SPREAD(constant, z) \
	MOVL         $constant, AX \
	VPBROADCASTD AX, z

#define UNPACK16 \
	VPERMB  Z0, Z2, Z0 \
	VPSRLVD Z3, Z0, Z0 \
	VPANDD  Z4, Z0, Z0 \
	VPADDD  Z5, Z0, Z0

// Sixteen fields take 2*width bytes, so every vector starts at the same bit of a byte.
// It reads no byte beyond the last field, and takes any positive n.
TEXT ·unpack512(SB), NOSPLIT, $0-44
	MOVQ         dst+0(FP), DI
	MOVQ         n+8(FP), CX
	MOVQ         src+16(FP), SI
	MOVQ         bit+24(FP), R8
	MOVQ         width+32(FP), DX
	MOVL         base+40(FP), AX
	VPBROADCASTD AX, Z5
	VPMOVZXBD    byteIota<>(SB), Z1
	VPBROADCASTD DX, Z0
	VPMULLW      Z0, Z1, Z1
	VPBROADCASTD R8, Z0
	VPADDD       Z0, Z1, Z1 // each field's first bit
	SPREAD(7, Z0)
	VPANDD       Z0, Z1, Z3
	VPSRLD       $3, Z1, Z2
	SPREAD(0x01010101, Z0)
	VPMULLD      Z0, Z2, Z2
	SPREAD(0x03020100, Z0)
	VPADDD       Z0, Z2, Z2 // each field's four bytes
	MOVL         $-1, AX
	BZHIL        DX, AX, AX
	VPBROADCASTD AX, Z4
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

TEXT ·runningSums512(SB), NOSPLIT, $0-28
	MOVQ         steps+0(FP), DI
	MOVQ         n+8(FP), CX
	MOVL         sum+16(FP), AX
	VPBROADCASTD AX, Z6
	SPREAD(15, Z5)
	SPREAD(7, Z4)
	MOVL         $0xcccc, AX
	KMOVW        AX, K1
	MOVL         $0xf0f0, AX
	KMOVW        AX, K2
	MOVL         $0xff00, AX
	KMOVW        AX, K3
	SPREAD(3, Z3)
	MOVL         $11, AX
	VPBROADCASTD AX, K3, Z3

	// In groups of 2, 4, 8 and 16, the upper half adds the last sum of the lower.
loop:
	VMOVDQU32 (DI), Z0
	VPSLLQ    $32, Z0, Z1
	VPADDD    Z0, Z1, Z1
	VPSHUFD   $0x55, Z1, Z2
	VPADDD    Z2, Z1, K1, Z1
	VPERMD    Z1, Z3, Z2
	VPADDD    Z2, Z1, K2, Z1
	VPERMD    Z1, Z4, Z2
	VPADDD    Z2, Z1, K3, Z1
	VPERMD    Z1, Z5, Z2
	VPSUBD    Z0, Z6, Z0
	VPADDD    Z0, Z1, Z1
	VMOVDQU32 Z1, (DI)
	VPADDD    Z2, Z6, Z6
	ADDQ      $64, DI
	SUBQ      $16, CX
	JNZ       loop
	VMOVD     X6, AX
	MOVL      AX, total+24(FP)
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
	SPREAD(64, Z5)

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
	VEXTRACTI32X4 $1, Z0, X1
	KSHIFTRQ      $16, K2, K2
	VPMOVZXBD     X1, Z1
	VPADDD        Z6, Z1, Z1
	VMOVDQU32     Z1, K2, 64(DI)
	CMPQ          BX, $32
	JLE           written
	VEXTRACTI32X4 $2, Z0, X1
	KSHIFTRQ      $16, K2, K2
	VPMOVZXBD     X1, Z1
	VPADDD        Z6, Z1, Z1
	VMOVDQU32     Z1, K2, 128(DI)
	VEXTRACTI32X4 $3, Z0, X1
	KSHIFTRQ      $16, K2, K2
	VPMOVZXBD     X1, Z1
	VPADDD        Z6, Z1, Z1
	VMOVDQU32     Z1, K2, 192(DI)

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

// spread512 is addHighs for the n rows of dst whose bits are set in bitmap.
TEXT ·spread512(SB), NOSPLIT, $0-44
	MOVQ         dst+0(FP), DI
	MOVQ         n+8(FP), CX
	MOVQ         bitmap+16(FP), R8
	MOVQ         highs+24(FP), SI
	MOVL         low+32(FP), AX
	VPBROADCASTD AX, Z5
	MOVL         base+36(FP), AX
	VPBROADCASTD AX, Z6
	MOVL         mask+40(FP), AX
	VPBROADCASTD AX, Z7

loop:
	MOVWLZX     (R8), AX
	KMOVW       AX, K1
	VMOVDQU32   (SI), Z0
	VPEXPANDD.Z Z0, K1, Z0
	VPSLLVD     Z5, Z0, Z0
	VPSUBD      Z6, Z0, Z0
	VPADDD      (DI), Z0, Z0
	VPANDD      Z7, Z0, Z0
	VPADDD      Z6, Z0, Z0
	VMOVDQU32   Z0, (DI)
	POPCNTL     AX, AX
	LEAQ        (SI)(AX*4), SI
	ADDQ        $2, R8
	ADDQ        $64, DI
	SUBQ        $16, CX
	JNZ         loop
	VZEROUPPER
	RET
