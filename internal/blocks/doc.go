// Package blocks keeps immutable blocks in a bbolt file. It is the only package that touches bbolt.
//
// A block is named by its content hash ([Ref]). A manifest is a block that lists others, and
// the file has one root manifest. A [Stage] writes blocks in bounded transactions and then
// swaps the root. A block lives while the root, a stage or a pin reaches it.
//
// Writes go through bbolt; reads do not. Each block is alone in a sub-bucket, which bbolt
// neither moves nor rewrites until it is deleted. So Open walks bbolt's tree once, checking
// every page that it trusts, and from then on a block is a fixed range of the mapped file.
// No read transaction is ever open, and so no reader delays a commit or holds back free pages.
//
// For the same reason a process can read beside a live writer. The writer pins its root for
// as long as a socket stays connected, and sends the addresses of the blocks under it.
package blocks

import "errors"

// ErrNotStore means that a file is of some other kind.
var ErrNotStore = errors.New("not a samplestore file")
