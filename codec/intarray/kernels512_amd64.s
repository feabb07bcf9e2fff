//go:build !purego

#include "textflag.h"
#include "avx512_amd64.h"

// AVX-512 kernels, for the steps of encoding and of walking a row set that AVX2 leaves slowest.

DATA  byteIota<>+0(SB)/8, $0x0706050403020100
DATA  byteIota<>+8(SB)/8, $0x0f0e0d0c0b0a0908
DATA  byteIota<>+16(SB)/8, $0x1716151413121110
DATA  byteIota<>+24(SB)/8, $0x1f1e1d1c1b1a1918
DATA  byteIota<>+32(SB)/8, $0x2726252423222120
DATA  byteIota<>+40(SB)/8, $0x2f2e2d2c2b2a2928
DATA  byteIota<>+48(SB)/8, $0x3736353433323130
DATA  byteIota<>+56(SB)/8, $0x3f3e3d3c3b3a3938
GLOBL byteIota<>(SB), RODATA|NOPTR, $64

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

