// Package index finds records in a long list that is kept elsewhere. It does no I/O.
//
//   - [Places] maps a row to the file, block or other group that holds it, in constant time.
//   - [Chunker] cuts a stream of records into groups of bounded size.
//   - [KeyBuffer] builds a [KeyRun]: a hash table from keys to rows, in pages of bytes that the caller
//     stores. It takes 15 bytes a key, and a lookup with [Probe] reads one place in one page.
package index

import "encoding/binary"

var le = binary.LittleEndian
