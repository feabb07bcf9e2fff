package ondisk

import "encoding/binary"

// MaxDataSize bounds the data of one record, in bytes.
const MaxDataSize = 1 << 30

// An Entry is what a sequence has besides its data. It is stored in
// the same record, so reading it costs no further cache miss.
type Entry struct {
	Key     []byte // empty if the key is the row number
	Class   int    // -1 for no label
	Samples int
}

// AppendEntry appends the encoding of an entry, which is empty if all is at its default.
func AppendEntry(dst []byte, key string, class, samples int) []byte {
	if key == "" && class < 0 && samples == 1 {
		return dst
	}
	dst = binary.AppendUvarint(dst, uint64(class+1))
	return append(binary.AppendUvarint(dst, uint64(samples)), key...)
}

// ClassOf returns only the class of an encoded entry.
func ClassOf(b []byte) int {
	class, _ := binary.Uvarint(b)
	return int(class) - 1
}

// ParseEntry decodes bytes that have passed their checksum. The key aliases them.
func ParseEntry(b []byte) Entry {
	class, n := binary.Uvarint(b)
	if n <= 0 {
		return Entry{Class: -1, Samples: 1}
	}
	samples, m := binary.Uvarint(b[n:])
	return Entry{Key: b[n+max(m, 0):], Class: int(class) - 1, Samples: int(samples)}
}
