//go:build !purego

#include "textflag.h"

// One vector addition updates a bin's target sum, count and weight sum.
// DI: cells. SI: bins. R8: targets. R9: weights. R11: rows. R10: mask. Y7: all 1.0.

// The BIN macros put the offset of row i's cell in AX.
#define BIN32(i) \
	MOVL (4*i)(SI), AX \
	ANDL R10, AX       \
	SHLL $6, AX

#define LISTED_BIN8(i) \
	MOVWLZX (2*i)(R11), AX \
	MOVBLZX (SI)(AX*1), AX \
	SHLL    $6, AX

#define LISTED_BIN32(i) \
	MOVWLZX (2*i)(R11), AX \
	MOVL    (SI)(AX*4), AX \
	ANDL    R10, AX        \
	SHLL    $6, AX

// FIELDS puts eight fields of DX bits in BX and R14, four in each, times the size of a cell.
// R11, R12 and R13 are two, three and four times DX.
#define FIELDS \
	MOVQ  (SI), BX     \
	SHRXQ R13, BX, R14 \
	SHLQ  $6, BX       \
	SHLQ  $6, R14

#define FIELD(shift, word) \
	SHRXQ shift, word, AX \
	ANDL  R10, AX

#define FIRST_FIELD(word) \
	MOVL word, AX \
	ANDL R10, AX

#define ADDTO(at, v) \
	VADDPD  at(DI)(AX*1), v, v \
	VMOVUPD v, at(DI)(AX*1)

// The PAIR macros add rows i and i+1, whose cells FIRST and SECOND find.
#define PAIR(FIRST, SECOND, i, at) \
	VMOVUPD   (8*i)(R8), X1 \
	VUNPCKLPD X7, X1, X0    \
	VUNPCKHPD X7, X1, X1    \
	FIRST                   \
	ADDTO(at, X0)           \
	SECOND                  \
	ADDTO(at+16, X1)

#define WEIGHTED_PAIR(FIRST, SECOND, i, _) \
	VMOVUPD     (8*i)(R8), X1         \
	VINSERTF128 $1, (8*i)(R9), Y1, Y1 \
	VUNPCKLPD   Y7, Y1, Y0            \
	VUNPCKHPD   Y7, Y1, Y1            \
	FIRST                             \
	ADDTO(0, Y0)                      \
	SECOND                            \
	ADDTO(32, Y1)

#define NEXT(loop) \
	ADDQ $64, R8 \
	ADDQ $64, R9 \
	SUBQ $8, CX  \
	JNZ  loop    \
	VZEROUPPER   \
	RET

#define ROWS(loop, TWO, BIN, step, reg) \
loop:                          \
	TWO(BIN(0), BIN(1), 0, 0)  \
	TWO(BIN(2), BIN(3), 2, 32) \
	TWO(BIN(4), BIN(5), 4, 0)  \
	TWO(BIN(6), BIN(7), 6, 32) \
	ADDQ $step, reg            \
	NEXT(loop)

#define PACKED_ROWS(loop, TWO) \
loop:                                            \
	FIELDS                                       \
	TWO(FIRST_FIELD(BX), FIELD(DX, BX), 0, 0)    \
	TWO(FIELD(R11, BX), FIELD(R12, BX), 2, 32)   \
	TWO(FIRST_FIELD(R14), FIELD(DX, R14), 4, 0)  \
	TWO(FIELD(R11, R14), FIELD(R12, R14), 6, 32) \
	ADDQ DX, SI                                  \
	NEXT(loop)

#define ONES \
	MOVQ         $0x3ff0000000000000, AX \
	VMOVQ        AX, X7                  \
	VPBROADCASTQ X7, Y7

TEXT ·accumulatePackedVector(SB), NOSPLIT, $0-48
	MOVQ  cells+0(FP), DI
	MOVQ  packed+8(FP), SI
	MOVQ  width+16(FP), DX
	MOVQ  targets+24(FP), R8
	MOVQ  weights+32(FP), R9
	MOVQ  n+40(FP), CX
	LEAQ  (DX)(DX*1), R11
	LEAQ  (DX)(DX*2), R12
	LEAQ  (R12)(DX*1), R13
	MOVL  $-1, R10
	BZHIL DX, R10, R10
	SHLL  $6, R10
	ONES
	TESTQ R9, R9
	JNZ   weighted
	PACKED_ROWS(plain, PAIR)
	PACKED_ROWS(weighted, WEIGHTED_PAIR)

TEXT ·accumulateVector(SB), NOSPLIT, $0-64
	MOVQ         cells+0(FP), DI
	MOVQ         mask+8(FP), R10
	MOVQ         bins+16(FP), SI
	MOVQ         size+24(FP), DX
	MOVQ         rows+32(FP), R11
	MOVQ         targets+40(FP), R8
	MOVQ         weights+48(FP), R9
	MOVQ         n+56(FP), CX
	ONES
	TESTQ        R9, R9
	JNZ          weighted
	TESTQ        R11, R11
	JZ           words
	CMPQ         DX, $1
	JNE          listedWords
	ROWS(listedBytes, PAIR, LISTED_BIN8, 16, R11)
	ROWS(listedWords, PAIR, LISTED_BIN32, 16, R11)
	ROWS(words, PAIR, BIN32, 32, SI)

weighted:
	TESTQ R11, R11
	JZ    weightedWords
	CMPQ  DX, $1
	JNE   weightedListedWords
	ROWS(weightedListedBytes, WEIGHTED_PAIR, LISTED_BIN8, 16, R11)
	ROWS(weightedListedWords, WEIGHTED_PAIR, LISTED_BIN32, 16, R11)
	ROWS(weightedWords, WEIGHTED_PAIR, BIN32, 32, SI)
