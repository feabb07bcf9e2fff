// Package index holds the structures that find a dataset's sequences: by row ([Places]),
// by chunk ([Chunker]) and by key ([KeyBuffer], [KeyRun]), and the [Entry] that each
// sequence carries beside its data. It does no I/O; package store keeps them in the file.
package index

import "encoding/binary"

var le = binary.LittleEndian
