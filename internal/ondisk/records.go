package ondisk

import (
	"fmt"
	"hash/crc32"
	"math"
	"unsafe"

	"github.com/samplestore/samplestore/internal/errs"
)

// A record block is an envelope whose payload is
//
//	count u32 | stride u32 | salt u32 | records | 8 zero bytes | offsets
//
// and a record is
//
//	check u32 | meta length u16 | meta | data
//
// The count+1 offsets are left out when all records have one size, the stride.
const (
	firstRecord  = HeaderSize + 12
	recordHeader = 6
	// slack lets the gather kernel move whole words past the end of a record.
	slack = 8
)

// MaxMetaSize is the most meta bytes that one record can have.
const MaxMetaSize = math.MaxUint16

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// placeMask binds a record's checksum to its block and its place in it.
func placeMask(salt uint32, place int) uint32 { return salt ^ uint32(place)*0x9e3779b1 }

func sumRecordPortable(record []byte) uint32 { return crc32.Checksum(record[4:], castagnoli) }

// digest tells records apart by their CRC, and by the word that ends data of 4 bytes or more.
// The CRC alone is the same for all data of one size that ends in its own CRC-32C, as integer arrays do.
func digest(crc uint32, data []byte) uint32 {
	if len(data) < 4 {
		return crc
	}
	return crc + le.Uint32(data[len(data)-4:])*0x9e3779b1
}

// Layout is what a reader needs to find a block's records without touching its header.
type Layout struct {
	Count  uint32
	Stride uint32 // 0 if the records differ in size
	Salt   uint32 // derived from the contents
}

// LayoutOf reads the layout from the header of a record block, without checking it.
func LayoutOf(block []byte) Layout {
	b := block[HeaderSize:firstRecord]
	return Layout{Count: le.Uint32(b), Stride: le.Uint32(b[4:]), Salt: le.Uint32(b[8:])}
}

// RecordSize is the space that a record takes in a block, without its offset.
func RecordSize(meta, data int) int { return recordHeader + meta + data }

// BlockSize is the space that a Builder needs for one record.
func BlockSize(meta, data int) int { return firstRecord + RecordSize(meta, data) + slack + 8 }

// A Builder packs records into a block, in a buffer that the caller supplies.
type Builder struct {
	buf     []byte
	offsets []uint32 // of each record, and of the end
	stride  int      // the size that all records share so far, or 0
	mixed   uint64   // from the records' digests
}

// Reset starts an empty block that may fill buf, which has at least BlockSize(0, 0) bytes.
func (b *Builder) Reset(buf []byte) {
	b.buf, b.offsets, b.stride, b.mixed = buf, append(b.offsets[:0], firstRecord), 0, 0
}

// Len is the number of records appended since Reset.
func (b *Builder) Len() int { return len(b.offsets) - 1 }

// Size is the number of bytes used so far.
func (b *Builder) Size() int { return int(b.offsets[b.Len()]) }

// Fits reports whether a record of these sizes can be appended. None fits before Reset or after Finish.
func (b *Builder) Fits(meta, data int) bool {
	if b.buf == nil {
		return false
	}
	size := RecordSize(meta, data)
	if size != b.stride {
		size += 4 * (len(b.offsets) + 1)
	}
	return b.Size()+size+slack <= len(b.buf)
}

// Append adds a record that Fits, and returns the digest of its contents.
func (b *Builder) Append(meta, data []byte) uint32 {
	start, size := b.Size(), RecordSize(len(meta), len(data))
	record := b.buf[start : start+size]
	le.PutUint16(record[4:], uint16(len(meta)))
	if len(meta) > 0 {
		copy(record[recordHeader:], meta)
	}
	copy(record[recordHeader+len(meta):], data)
	sum := sumRecord(record, meta, data)
	le.PutUint32(record, sum)
	if b.Len() == 0 {
		b.stride = size
	} else if size != b.stride {
		b.stride = 0
	}
	b.offsets = append(b.offsets, uint32(start+size))
	sum = digest(sum, data)
	b.mixed = (b.mixed ^ b.mixed>>32 ^ uint64(sum)) * 0x9e3779b97f4a7c15
	return sum
}

// RecordSum returns what Append would, without storing the record.
func RecordSum(meta, data []byte) uint32 { return digest(sumApart(meta, data), data) }

func sumApartPortable(meta, data []byte) uint32 {
	sum := ^uint32(0)
	for _, b := range [2]byte{byte(len(meta)), byte(len(meta) >> 8)} {
		sum = castagnoli[byte(sum)^b] ^ sum>>8
	}
	return crc32.Update(crc32.Update(^sum, castagnoli, meta), castagnoli, data)
}

// Finish seals the block and returns it, a prefix of the buffer given to Reset.
func (b *Builder) Finish(kind Kind) []byte {
	starts, salt := b.offsets[:b.Len()], uint32(b.mixed>>32)
	for place, at := range starts {
		le.PutUint32(b.buf[at:], le.Uint32(b.buf[at:])^placeMask(salt, place))
	}
	block := le.AppendUint64(b.buf[:b.Size()], 0)
	if b.stride == 0 {
		for _, at := range b.offsets {
			block = le.AppendUint32(block, at)
		}
	}
	le.PutUint32(block[HeaderSize:], uint32(len(starts)))
	le.PutUint32(block[HeaderSize+4:], uint32(b.stride))
	le.PutUint32(block[HeaderSize+8:], salt)
	Seal(kind, block)
	b.buf = nil
	return block
}

// Records is a view of a record block. Making one reads none of the block.
type Records struct {
	base   unsafe.Pointer
	size   uint32
	limit  uint32 // no record ends after it
	layout Layout
}

// ViewRecords returns a view of block, which must stay valid while the view is used.
func ViewRecords(block []byte, layout Layout) (Records, error) {
	count := int(layout.Count)
	limit := len(block) - slack - 4*(count+1)
	fits := limit >= firstRecord+count*recordHeader
	if layout.Stride != 0 {
		limit = len(block) - slack
		fits = layout.Stride >= recordHeader && limit == firstRecord+count*int(layout.Stride)
	}
	if !fits || len(block) > math.MaxUint32 {
		return Records{}, fmt.Errorf("block of %d bytes claims %d records of stride %d: %w",
			len(block), count, layout.Stride, errs.ErrCorrupt)
	}
	return Records{unsafe.Pointer(&block[0]), uint32(len(block)), uint32(limit), layout}, nil
}

// Len is the number of records.
func (r *Records) Len() int { return int(r.layout.Count) }

// Layout returns the layout that the view was made with.
func (r *Records) Layout() Layout { return r.layout }

// Block returns the whole block, unchecked.
func (r *Records) Block() []byte { return unsafe.Slice((*byte)(r.base), r.size) }
