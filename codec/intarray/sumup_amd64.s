//go:build !purego

#include "textflag.h"

// One vector addition updates a bin's target sum, count and weight sum.
// DI: cells. SI: bins. R8: targets. R9: weights. R11: rows. R10: mask. Y7: all 1.0.

// The BIN macros put the offset of row i's cell in AX.
#define BIN8(i) \
	MOVBLZX i(SI), AX \
	SHLL    $6, AX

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

#define ADDTO(at, v) \
	VADDPD  at(DI)(AX*1), v, v \
	VMOVUPD v, at(DI)(AX*1)

#define PAIR(BIN, i, at) \
	VMOVUPD   (8*i)(R8), X1 \
	VUNPCKLPD X7, X1, X0    \
	VUNPCKHPD X7, X1, X1    \
	BIN(i)                  \
	ADDTO(at, X0)           \
	BIN((i+1))              \
	ADDTO(at+16, X1)

#define WEIGHTED_PAIR(BIN, i, _) \
	VMOVUPD     (8*i)(R8), X1         \
	VINSERTF128 $1, (8*i)(R9), Y1, Y1 \
	VUNPCKLPD   Y7, Y1, Y0            \
	VUNPCKHPD   Y7, Y1, Y1            \
	BIN(i)                            \
	ADDTO(0, Y0)                      \
	BIN((i+1))                        \
	ADDTO(32, Y1)

#define ROWS(loop, TWO, BIN, step, reg) \
loop:               \
	TWO(BIN, 0, 0)  \
	TWO(BIN, 2, 32) \
	TWO(BIN, 4, 0)  \
	TWO(BIN, 6, 32) \
	ADDQ $step, reg \
	ADDQ $64, R8    \
	ADDQ $64, R9    \
	SUBQ $8, CX     \
	JNZ  loop       \
	VZEROUPPER      \
	RET

TEXT ·accumulateVector(SB), NOSPLIT, $0-64
	MOVQ         cells+0(FP), DI
	MOVQ         mask+8(FP), R10
	MOVQ         bins+16(FP), SI
	MOVQ         size+24(FP), DX
	MOVQ         rows+32(FP), R11
	MOVQ         targets+40(FP), R8
	MOVQ         weights+48(FP), R9
	MOVQ         n+56(FP), CX
	MOVQ         $0x3ff0000000000000, AX
	VMOVQ        AX, X7
	VPBROADCASTQ X7, Y7
	TESTQ        R9, R9
	JNZ          weighted
	TESTQ        R11, R11
	JNZ          listed
	CMPQ         DX, $1
	JNE          words
	ROWS(bytes, PAIR, BIN8, 8, SI)
	ROWS(words, PAIR, BIN32, 32, SI)

listed:
	CMPQ DX, $1
	JNE  listedWords
	ROWS(listedBytes, PAIR, LISTED_BIN8, 16, R11)
	ROWS(listedWords, PAIR, LISTED_BIN32, 16, R11)

weighted:
	TESTQ R11, R11
	JNZ   weightedListed
	CMPQ  DX, $1
	JNE   weightedWords
	ROWS(weightedBytes, WEIGHTED_PAIR, BIN8, 8, SI)
	ROWS(weightedWords, WEIGHTED_PAIR, BIN32, 32, SI)

weightedListed:
	CMPQ DX, $1
	JNE  weightedListedWords
	ROWS(weightedListedBytes, WEIGHTED_PAIR, LISTED_BIN8, 16, R11)
	ROWS(weightedListedWords, WEIGHTED_PAIR, LISTED_BIN32, 16, R11)
