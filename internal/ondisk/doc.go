// Package ondisk lays out the bytes that a store keeps. It does no I/O.
//
// Every stored value is an envelope with a kind, a version and a content hash ([Seal], [Open]).
// Records are packed into blocks by a [Builder], and copied out and checked, a batch at a time,
// by a [Gather].
package ondisk
