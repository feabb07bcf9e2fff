// FIRST sets the lowest n bits of a mask register. It overwrites AX.
#define FIRST(n, k) \
	MOVQ  $-1, AX   \
	BZHIQ n, AX, AX \
	KMOVQ AX, k

#define CONSTANT(constant, z) \
	MOVL         $constant, AX \
	VPBROADCASTD AX, z
