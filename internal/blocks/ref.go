package blocks

import (
	"encoding/binary"
	"fmt"

	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/internal/ondisk"
)

var le = binary.LittleEndian

// buckets names the top-level bucket of each kind of block.
var buckets = map[ondisk.Kind]string{
	ondisk.KindSequences: "sequences",
	ondisk.KindIndex:     "indexes",
	ondisk.KindArray:     "arrays",
	ondisk.KindReservoir: "reservoirs",
	ondisk.KindBlob:      "checkpoints",
	ondisk.KindManifest:  "manifests",
}

// A Ref names a block by its contents, and means the same in every file. The zero Ref names nothing.
type Ref struct {
	Hash ondisk.Hash
	Size uint32
	Kind ondisk.Kind
}

const refSize = 21

// RefOf returns the name of a sealed block.
func RefOf(block []byte) Ref {
	h := ondisk.Peek(block)
	return Ref{h.Hash, uint32(h.Size), h.Kind}
}

// IsZero reports whether r names nothing.
func (r Ref) IsZero() bool { return r.Size == 0 }

func (r Ref) String() string { return fmt.Sprintf("block %s/%x", buckets[r.Kind], r.Hash[:6]) }

func appendRef(dst []byte, r Ref) []byte {
	return append(le.AppendUint32(append(dst, r.Hash[:]...), r.Size), byte(r.Kind))
}

func parseRef(b []byte) Ref { return Ref{ondisk.Hash(b), le.Uint32(b[16:]), ondisk.Kind(b[20])} }

// An address says where in this file a block is.
type address struct {
	ref  Ref
	id   uint64 // never reused
	page uint64 // of its sub-bucket's only leaf
}

const (
	idSize  = 8
	keySize = idSize + refSize
	// blockOffset is where a block starts in its leaf: after the headers and its id.
	blockOffset = pageHeaderSize + elementSize + idSize
	// minValueSize keeps bbolt from inlining a sub-bucket into its parent, where it would move.
	minValueSize = pageSize / 4
)

// key is the name of the block's sub-bucket. Its first idSize bytes are the key inside it.
func (a address) key() []byte {
	return appendRef(binary.BigEndian.AppendUint64(make([]byte, 0, keySize), a.id), a.ref)
}

func addressOf(key []byte, page uint64) address {
	return address{parseRef(key[idSize:]), binary.BigEndian.Uint64(key), page}
}

func (a address) offset() int { return int(a.page)*pageSize + blockOffset }

func (a address) pages() uint64 { return (blockOffset + uint64(a.ref.Size) + pageSize - 1) / pageSize }

// Fill returns the size of the largest block that takes no more than n bytes of the file.
func Fill(n int) int { return n/pageSize*pageSize - blockOffset }

func corrupt(format string, args ...any) error {
	return fmt.Errorf("%s: %w", fmt.Sprintf(format, args...), errs.ErrCorrupt)
}
