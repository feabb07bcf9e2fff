//go:build !purego

#include "textflag.h"

// AHEAD is how far ahead, in bytes of the job list, records are prefetched.
#define AHEAD (24*16)

// PREFETCH_JOB prefetches the first three lines and the last one of the job at p.
#define PREFETCH_JOB(p) \
	MOVQ       (p), R12;   \
	MOVL       8(p), R13;  \
	PREFETCHT0 (R12);      \
	PREFETCHT0 -1(R12)(R13*1); \
	SHRL       $1, R13;    \
	MOVL       $128, BX;   \
	CMPL       R13, $96;   \
	CMOVLCC    BX, R13;    \
	PREFETCHT0 (R12)(R13*1); \
	SHRL       $1, R13;    \
	PREFETCHT0 (R12)(R13*1)

// LAST_BYTES copies CX < 8 bytes from SI to DI as one word, and adds them to the CRC in
// AX without a branch: leading zero bytes leave a zero CRC as it is.
#define LAST_BYTES \
	MOVQ   (SI), R12;     \
	MOVQ   R12, (DI);     \
	ADDQ   CX, SI;        \
	ADDQ   CX, DI;        \
	SHLL   $3, CX;        \
	XORQ   AX, R12;       \
	SHRXQ  CX, AX, AX;    \
	XORL   $63, CX;       \
	SHLXQ  CX, R12, R12;  \
	ADDQ   R12, R12;      \
	XORL   R13, R13;      \
	CRC32Q R12, R13;      \
	XORL   R13, AX

#define COPY_WORD(off) \
	MOVQ   off(SI), R12; \
	MOVQ   R12, off(DI); \
	CRC32Q R12, AX

#define ADVANCE(n) \
	ADDQ $n, SI; \
	ADDQ $n, DI; \
	SUBQ $n, CX

#define COPY_LINE(off) \
	VMOVDQU    off(SI), Y0;      \
	VMOVDQU    (off+32)(SI), Y1; \
	PREFETCHT0 off(BX);          \
	VMOVDQU    Y0, off(DI);      \
	VMOVDQU    Y1, (off+32)(DI)

// SUM_THIRDS adds two words of each third of a 384-byte piece to that third's CRC.
#define SUM_THIRDS(off) \
	CRC32Q off(DI), AX;        \
	CRC32Q (off+128)(DI), R12; \
	CRC32Q (off+256)(DI), R13; \
	CRC32Q (off+8)(DI), AX;    \
	CRC32Q (off+136)(DI), R12; \
	CRC32Q (off+264)(DI), R13

// A pair x^(8n+31), x^(8n-33) mod P moves 16 bytes past n, here 256, 64 and 16.
DATA folds<>+0(SB)/8, $0xdcb17aa4
DATA folds<>+8(SB)/8, $0xb9e02b86
DATA folds<>+16(SB)/8, $0x740eef02
DATA folds<>+24(SB)/8, $0x9e4addf8
DATA folds<>+32(SB)/8, $0xf20c0dfe
DATA folds<>+40(SB)/8, $0x493c7d27
GLOBL folds<>(SB), RODATA|NOPTR, $48

// FOLD moves each 16 bytes of sum on by the constants in by, and adds next.
#define FOLD(by, sum, next, scratch) \
	VPCLMULQDQ $0x00, by, sum, scratch; \
	VPCLMULQDQ $0x11, by, sum, sum;     \
	VPTERNLOGD $0x96, next, scratch, sum

// LOAD_LINE copies a line by way of a register, so that what is summed is what was stored.
#define LOAD_LINE(off, line) \
	VMOVDQU64  off(SI), line;  \
	PREFETCHT0 off(BX);        \
	VMOVDQU64  line, off(DI)

#define FOLD_LINE(off, sum) \
	LOAD_LINE(off, Z0); \
	FOLD(Z10, sum, Z0, Z1)

// NEXT_PREFETCH points BX at the bytes to prefetch.
#define NEXT_PREFETCH \
	LEAQ    (SI)(DX*1), BX;     \
	LEAQ    64(R15)(DX*1), R12; \
	SUBQ    CX, R12;            \
	CMPQ    CX, DX;             \
	CMOVQLS R12, BX

// func copyRecordsAVX2(jobs []job, buf []byte, ends []end) int
//
// R8 the job, R9 the end of the jobs, R10 the last entry of ends, R11 buf, AX the CRC,
// SI and DI source and destination, CX and DX bytes left.
TEXT ·copyRecordsAVX2(SB), NOSPLIT, $0-80
	MOVQ jobs_base+0(FP), R8
	MOVQ jobs_len+8(FP), R9
	SHLQ $4, R9
	ADDQ R8, R9
	MOVQ buf_base+24(FP), R11
	MOVQ ends_base+48(FP), R10

	// x^(8n-33) mod P moves a CRC past n bytes, here 256 and 128.
	MOVL  $0xb9e02b86, AX
	VMOVD AX, X4
	MOVL  $0x0d3b6092, AX
	VMOVD AX, X5

	// No record comes before the first to prefetch its start.
	CMPQ    R8, R9
	JCC     done
	MOVQ    (R8), SI
	MOVL    8(R8), CX
	MOVL    $4160, BX
	CMPL    CX, BX
	CMOVLHI BX, CX
	LEAQ    (SI)(CX*1), DI

first:
	PREFETCHT0 (SI)
	ADDQ       $64, SI
	CMPQ       SI, DI
	JCS        first

	MOVQ    R8, SI
	LEAQ    AHEAD(R8), DI
	CMPQ    DI, R9
	CMOVQHI R9, DI

prime:
	CMPQ SI, DI
	JCC  record
	PREFETCH_JOB(SI)
	ADDQ $16, SI
	JMP  prime

record:
	CMPQ R8, R9
	JCC  done
	LEAQ AHEAD(R8), SI
	CMPQ SI, R9
	JCC  header
	PREFETCH_JOB(SI)

header:
	MOVQ    (R8), SI
	MOVL    8(R8), DX
	MOVL    (SI), R14
	XORL    12(R8), R14
	MOVWLZX 4(SI), CX
	ADDQ    $6, SI
	SUBQ    $6, DX
	SUBQ    CX, DX
	JCS     done
	MOVL    $0xffffffff, AX
	CRC32W  CX, AX
	MOVQ    8(R10), DI
	SUBQ    CX, DI
	SUBQ    $8, DI
	MOVQ    DI, 24(R10)
	TESTL   CX, CX
	JZ      data
	ADDQ    R11, DI

metaWords:
	CMPQ CX, $8
	JCS  metaBytes
	COPY_WORD(0)
	ADVANCE(8)
	JMP  metaWords

metaBytes:
	LAST_BYTES

data:
	MOVQ (R10), DI
	LEAQ (DI)(DX*1), CX
	MOVQ CX, 16(R10)
	ADDQ R11, DI
	MOVQ DX, CX
	CMPQ CX, $384
	JCS  quads

	// Prefetch DX bytes ahead, running on into the next record, which starts at R15.
	MOVL    $4096, BX
	CMPQ    DX, BX
	CMOVQHI BX, DX
	LEAQ    16(R8), R15
	CMPQ    R15, R9
	CMOVQCC R8, R15
	MOVQ    (R15), R15
	CMPB    ·wideCopy(SB), $0
	JEQ     piece

	// The CRC so far joins the first line.
	VBROADCASTI32X4 folds<>+0(SB), Z10
	VMOVD           AX, X6
	NEXT_PREFETCH
	LOAD_LINE(0, Z0)
	LOAD_LINE(64, Z7)
	LOAD_LINE(128, Z8)
	LOAD_LINE(192, Z9)
	VPXORD          Z0, Z6, Z6
	JMP             folded

fold:
	NEXT_PREFETCH
	FOLD_LINE(0, Z6)
	FOLD_LINE(64, Z7)
	FOLD_LINE(128, Z8)
	FOLD_LINE(192, Z9)

folded:
	ADVANCE(256)
	CMPQ            CX, $256
	JCC             fold
	VBROADCASTI32X4 folds<>+16(SB), Z10
	FOLD(Z10, Z6, Z7, Z1)
	FOLD(Z10, Z6, Z8, Z1)
	FOLD(Z10, Z6, Z9, Z1)
	VEXTRACTI32X4   $1, Z6, X7
	VEXTRACTI32X4   $2, Z6, X8
	VEXTRACTI32X4   $3, Z6, X9
	VMOVDQU         folds<>+32(SB), X10
	FOLD(X10, X6, X7, X1)
	FOLD(X10, X6, X8, X1)
	FOLD(X10, X6, X9, X1)
	XORL            AX, AX
	VMOVQ           X6, R12
	VPEXTRQ         $1, X6, R13
	CRC32Q          R12, AX
	CRC32Q          R13, AX
	PREFETCHT0      256(BX)
	PREFETCHT0      320(BX)
	PREFETCHT0      384(BX)
	PREFETCHT0      448(BX)
	JMP             quads

piece:
	NEXT_PREFETCH
	COPY_LINE(0)
	COPY_LINE(64)
	COPY_LINE(128)
	COPY_LINE(192)
	COPY_LINE(256)
	COPY_LINE(320)
	XORL    R12, R12
	XORL    R13, R13
	SUM_THIRDS(0)
	SUM_THIRDS(16)
	SUM_THIRDS(32)
	SUM_THIRDS(48)
	SUM_THIRDS(64)
	SUM_THIRDS(80)
	SUM_THIRDS(96)
	SUM_THIRDS(112)
	VMOVD      AX, X0
	VMOVD      R12, X1
	VPCLMULQDQ $0, X4, X0, X0
	VPCLMULQDQ $0, X5, X1, X1
	VPXOR      X1, X0, X0
	VMOVQ      X0, R12
	XORL       AX, AX
	CRC32Q     R12, AX
	XORL       R13, AX
	ADVANCE(384)
	CMPQ       CX, $384
	JCC        piece
	PREFETCHT0 384(BX)
	PREFETCHT0 448(BX)
	PREFETCHT0 512(BX)
	PREFETCHT0 576(BX)

quads:
	CMPQ CX, $32
	JCS  words
	COPY_WORD(0)
	COPY_WORD(8)
	COPY_WORD(16)
	COPY_WORD(24)
	ADVANCE(32)
	JMP  quads

words:
	CMPQ CX, $8
	JCS  bytes
	COPY_WORD(0)
	ADVANCE(8)
	JMP  words

bytes:
	TESTL CX, CX
	JZ    check
	LAST_BYTES

check:
	NOTL AX
	CMPL AX, R14
	JNE  done
	ADDQ $16, R8
	ADDQ $16, R10
	JMP  record

done:
	SUBQ jobs_base+0(FP), R8
	SHRQ $4, R8
	MOVQ R8, ret+72(FP)
	VZEROUPPER
	RET

// func prefetchOffsets(pending []indirect)
TEXT ·prefetchOffsets(SB), NOSPLIT, $0-24
	MOVQ pending_base+0(FP), SI
	MOVQ pending_len+8(FP), CX

next:
	DECQ       CX
	JLT        done
	MOVQ       (SI), AX
	PREFETCHT0 (AX)
	ADDQ       $16, SI
	JMP        next

done:
	RET

// func sumParts(meta, data []byte) uint32
TEXT ·sumParts(SB), NOSPLIT, $0-52
	MOVQ   meta_base+0(FP), SI
	MOVQ   meta_len+8(FP), CX
	MOVQ   data_len+32(FP), DX
	MOVL   $0xffffffff, AX
	CRC32W CX, AX

words:
	CMPQ   CX, $8
	JCS    bytes
	CRC32Q (SI), AX
	ADDQ   $8, SI
	SUBQ   $8, CX
	JMP    words

bytes:
	DECQ   CX
	JLT    part
	CRC32B (SI), AX
	INCQ   SI
	JMP    bytes

part:
	MOVQ  data_base+24(FP), SI
	MOVQ  DX, CX
	XORL  DX, DX
	TESTQ CX, CX
	JNZ   words
	NOTL  AX
	MOVL  AX, ret+48(FP)
	RET

// func prefetch(b []byte)
TEXT ·prefetch(SB), NOSPLIT, $0-24
	MOVQ b_base+0(FP), SI
	MOVQ b_len+8(FP), CX
	ADDQ SI, CX
	ANDQ $-64, SI

next:
	PREFETCHT0 (SI)
	ADDQ       $64, SI
	CMPQ       SI, CX
	JCS        next
	RET
