// Package intarray holds immutable compressed arrays of integers, and computes
// gradient histograms from them.
//
// [Encode] cuts values of any Go integer type into blocks of 16,384 rows and gives
// each block the [Form] that takes the fewest bytes. An array remembers values, not
// their type: it can be read as any type that holds them.
//
// Every operation works on the encoded bytes, and unpacks at most a block at a time:
//
//   - [At], [Gather], [DecodeRange], [Decode], [All] and [Cursor] read values.
//   - [Convert], [Split] and [Concat] make arrays from arrays.
//   - [FindEdges] and [Edges.Encode] turn a column of floats into bin numbers.
//   - [Sumup] and [SumupColumns] add up [Gradients] by bin.
//
// Arrays are safe for concurrent use. The same values give the same bytes on every CPU.
package intarray
