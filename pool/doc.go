// Package pool lends typed, shaped buffers and takes them back for reuse, under
// a byte budget.
//
// A buffer is asked for by element type and shape, of any rank. Its memory is
// aligned to 64 bytes, and zeroed unless the caller opts out with [GetDirty].
// Elements may be of any type that holds no pointers.
//
// Sizes are rounded up to a [Class], by an eighth at most and to a multiple of
// 64 bytes, so that nearby shapes share memory. Budgets and statistics count the
// rounded size. A request takes the most recently released buffer of its class,
// or else of a slightly larger one. Such a hit allocates nothing and takes no
// pool-wide lock. When memory must go, what has been idle longest goes first.
//
// [New] makes a pool that never holds more than its budget, and refuses the loan
// that would break it. [NewElastic] makes one that bounds only its idle memory.
//
// Everything here is safe for concurrent use. A pool needs no closing, and a
// buffer stays valid for as long as it is held.
package pool
