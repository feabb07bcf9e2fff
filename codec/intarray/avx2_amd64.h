// BROADCAST sets every 32-bit lane of y, whose lower half is x, to a register.
#define BROADCAST(reg, x, y) \
	VMOVD        reg, x \
	VPBROADCASTD x, y

// CONSTANT is BROADCAST for a number. It overwrites AX.
#define CONSTANT(c, x, y) \
	MOVL c, AX \
	BROADCAST(AX, x, y)

// IOTA sets the lanes of y to 0, 1, 2 and so on. It overwrites AX.
#define IOTA(x, y) \
	MOVQ      $0x0706050403020100, AX \
	VMOVQ     AX, x                   \
	VPMOVZXBD x, y
