//go:build !purego

#include "textflag.h"

// func sumShortRecords(records []byte, sizes, sums []uint32)
//
// No record's CRC waits for another's, so the CPU overlaps several. It reads up to 8 bytes past the last.
TEXT ·sumShortRecords(SB), NOSPLIT, $0-72
	MOVQ records_base+0(FP), SI
	MOVQ sizes_base+24(FP), R8
	MOVQ sizes_len+32(FP), R9
	MOVQ sums_base+48(FP), R10
	XORL DX, DX

record:
	CMPQ       DX, R9
	JCC        done
	MOVL       (R8)(DX*4), CX
	ADDQ       $4, SI
	SUBQ       $4, CX
	MOVL       $0xffffffff, AX
	PREFETCHT0 3072(SI)
	CMPQ       CX, $32
	JCS        words

quads:
	PREFETCHT0 3104(SI)
	CRC32Q     (SI), AX
	CRC32Q     8(SI), AX
	CRC32Q     16(SI), AX
	CRC32Q     24(SI), AX
	ADDQ       $32, SI
	SUBQ       $32, CX
	CMPQ       CX, $32
	JCC        quads

words:
	CMPQ   CX, $8
	JCS    bytes
	CRC32Q (SI), AX
	ADDQ   $8, SI
	SUBQ   $8, CX
	JMP    words

	// The last CX < 8 bytes go in as one word: leading zero bytes leave a zero CRC as it is.
bytes:
	MOVQ   (SI), R12
	ADDQ   CX, SI
	SHLL   $3, CX
	XORQ   AX, R12
	SHRXQ  CX, AX, AX
	XORL   $63, CX
	SHLXQ  CX, R12, R12
	ADDQ   R12, R12
	XORL   R13, R13
	CRC32Q R12, R13
	XORL   R13, AX
	NOTL   AX
	MOVL   AX, (R10)(DX*4)
	INCQ   DX
	JMP    record

done:
	RET
