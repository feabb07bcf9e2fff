package intarray

import (
	"encoding/binary"
	"math/bits"
)

// rowSet is an ascending set of rows of one block, in Elias-Fano coding: a row's low bits
// are packed, and its high bits name a bucket. The bitmap has, for each bucket in turn,
// a one for each member and then a zero. A skip table counts the members before every
// 64th bucket, so that a search starts near its goal.
//
// A set of over a quarter of the rows is smaller as a plain bitmap with a bit for each row.
// Its skip table counts the members before every 256th row.
type rowSet struct {
	data             []byte // skip table, bitmap, low bits
	bitmapAt, lowsAt uint16
	count, rows      uint16
	lowWidth         uint8
	plain            bool
}

const (
	skipShift      = 6
	plainSkipShift = 8
	// windowBits of a bitmap can be had with one load, whatever the offset.
	windowBits = 56
	windowMask = 1<<windowBits - 1
)

// layRowSet places the parts of a set of count rows out of n.
func layRowSet(n, count int) rowSet {
	s := rowSet{count: uint16(count), rows: uint16(n)}
	s.plain = count > n/4
	if s.plain {
		s.bitmapAt = uint16((n - 1) >> plainSkipShift * 2)
		s.lowsAt = s.bitmapAt + uint16(packedSize(n, 1))
	} else if count > 0 {
		s.lowWidth = uint8(bits.Len(uint(n/count)) - 1)
		s.bitmapAt = uint16((s.buckets() - 1) >> skipShift * 2)
		s.lowsAt = s.bitmapAt + uint16(packedSize(count+s.buckets(), 1))
	}
	return s
}

func (s *rowSet) buckets() int { return (int(s.rows)-1)>>s.lowWidth + 1 }

func (s *rowSet) size() int { return int(s.lowsAt) + packedSize(int(s.count), s.lowWidth) }

func rowSetSize(n, count int) int {
	s := layRowSet(n, count)
	return s.size()
}

// appendBuckets appends a set that is not plain.
func (s *rowSet) appendBuckets(out []byte, members []uint32) []byte {
	start := len(out)
	out = append(out, make([]byte, int(s.lowsAt)+8)...)
	skips, bitmap := out[start:][:s.bitmapAt], out[start+int(s.bitmapAt):]
	var word uint64
	var wordAt, skip uint
	for j, row := range members {
		bucket := uint(row >> (s.lowWidth & 31))
		for ; skip < bucket>>skipShift; skip++ {
			binary.LittleEndian.PutUint16(skips[2*skip:], uint16(j))
		}
		bit := bucket + uint(j)
		if bit>>6 != wordAt {
			word, wordAt = 0, bit>>6
		}
		word |= 1 << (bit & 63)
		binary.LittleEndian.PutUint64(bitmap[8*wordAt:], word)
	}
	for ; int(2*skip) < len(skips); skip++ {
		binary.LittleEndian.PutUint16(skips[2*skip:], s.count)
	}
	return appendPacked(out[:start+int(s.lowsAt)], members, s.lowWidth)
}

// appendBitmap appends a plain set.
func (s *rowSet) appendBitmap(out []byte, marks []uint64) []byte {
	end, before := len(out)+s.size(), 0
	for i, word := range marks {
		if i > 0 && i<<6%(1<<plainSkipShift) == 0 {
			out = binary.LittleEndian.AppendUint16(out, uint16(before))
		}
		before += bits.OnesCount64(word)
	}
	for _, word := range marks {
		out = binary.LittleEndian.AppendUint64(out, word)
	}
	return out[:end]
}

// parseRowSet checks the bitmap and the skip table, on which searches rely to stay in bounds.
// It does not read the low bits, so users must bear with members that are out of order.
func parseRowSet(r *reader, n, count int) rowSet {
	s := layRowSet(n, count)
	s.data = r.take(s.size())
	if r.failed || count == 0 {
		return s
	}
	if s.plain {
		for row := 1 << plainSkipShift; row < n; row += 1 << plainSkipShift {
			r.require(s.plainRank(row-1)+s.bit(row-1) == s.plainRank(row))
		}
		r.require(s.plainRank(n-1)+s.bit(n-1) == count)
		return s
	}
	bit, members := 0, 0
	for bucket, buckets := 0, s.buckets(); bucket < buckets && !r.failed; {
		bucket = min(bucket+1<<skipShift, buckets)
		before := count
		if bucket < buckets {
			before = uint16At(s.data, bucket>>skipShift-1)
		}
		r.require(members <= before && before <= count)
		for end := before + bucket; bit < end && !r.failed; {
			step := min(windowBits, end-bit)
			members += bits.OnesCount64(s.window(bit) & lowMask(uint8(step)))
			bit += step
		}
		r.require(members == before && s.window(max(bit-1, 0))&1 == 0)
	}
	return s
}

// window returns the bitmap from the given bit on. At least windowBits bits are good.
func (s *rowSet) window(bit int) uint64 {
	return binary.LittleEndian.Uint64(s.data[int(s.bitmapAt)+bit>>3:]) >> (bit & 7)
}

func (s *rowSet) bit(i int) int { return int(s.data[int(s.bitmapAt)+i>>3] >> (i & 7) & 1) }

func (s *rowSet) plainRank(row int) (j int) {
	skip := row >> plainSkipShift
	if skip > 0 {
		j = uint16At(s.data, skip-1)
	}
	bit := skip << plainSkipShift
	for ; bit+64 <= row; bit += 64 {
		j += bits.OnesCount64(s.window(bit))
	}
	return j + bits.OnesCount64(s.window(bit)&(1<<(row&63)-1))
}

func (s *rowSet) low(j int) uint32 {
	bit := j * int(s.lowWidth)
	return binary.LittleEndian.Uint32(s.data[int(s.lowsAt)+bit>>3:]) >> (bit & 7) & (1<<(s.lowWidth&31) - 1)
}

// rank returns the number of members below row, and whether row is a member.
func (s *rowSet) rank(row int) (j int, member bool) {
	if s.count == 0 || row >= int(s.rows) {
		return int(s.count), false
	}
	if s.plain {
		return s.plainRank(row), s.bit(row) == 1
	}
	bucket := row >> (s.lowWidth & 31)
	bit := 0
	if skip := bucket >> skipShift; skip > 0 {
		bit = uint16At(s.data, skip-1) + skip<<skipShift
	}
	for pass := bucket & (1<<skipShift - 1); pass > 0; bit += windowBits {
		zeros := ^s.window(bit) & windowMask
		n := bits.OnesCount64(zeros)
		if n >= pass {
			bit += nthOne(zeros, pass-1) + 1
			break
		}
		pass -= n
	}
	want := uint32(row) & (1<<(s.lowWidth&31) - 1)
	for j = bit - bucket; s.window(bucket+j)&1 != 0; j++ {
		if low := s.low(j); low >= want {
			return j, low == want
		}
	}
	return j, false
}

// next returns member j and the bit after its own, given a bit between those of members j-1 and j.
// If j is the rank of a row, firstBit gives such a bit.
func (s *rowSet) next(j, bit int) (row, after int) {
	for s.window(bit)&windowMask == 0 {
		bit += windowBits
	}
	bit += bits.TrailingZeros64(s.window(bit))
	if s.plain {
		return bit, bit + 1
	}
	return (bit-j)<<(s.lowWidth&31) + int(s.low(j)), bit + 1
}

func (s *rowSet) firstBit(j, row int) int {
	if s.plain {
		return row
	}
	return row>>(s.lowWidth&31) + j
}

// members is next for len(dst) members at once. It adds offset to each.
func (s *rowSet) members(dst []uint32, j, bit int, offset uint32) (after int) {
	after = findOnes(dst, s.data[s.bitmapAt:], bit)
	if s.plain {
		add(dst, dst, offset)
		return after
	}
	joinBuckets(dst, s.data[s.lowsAt:], j, s.lowWidth, offset)
	return after
}

// near returns where a search for row is likely to read: skip table, bitmap and low bits.
func (s *rowSet) near(row int) (skip, bitmap, lows uintptr) {
	at := func(from, to int) uintptr { return uintptr(from) + nearRow(s.data, to-from, row) }
	return at(0, int(s.bitmapAt)), at(int(s.bitmapAt), int(s.lowsAt)), at(int(s.lowsAt), s.size())
}

// nthOne returns the place of the one in word that has n ones below it.
func nthOne(word uint64, n int) int {
	const eachByte, topBits = 0x0101010101010101, 0x8080808080808080
	sums := word - word>>1&0x5555555555555555
	sums = sums&0x3333333333333333 + sums>>2&0x3333333333333333
	sums = (sums + sums>>4) & 0x0f0f0f0f0f0f0f0f * eachByte // ones up to and including each byte
	shift := uint(((uint64(n)*eachByte|topBits)-sums)&topBits>>7*eachByte>>56) * 8 & 63
	n -= int(uint8(sums << 8 >> shift))
	return int(shift) + int(nthOneInByte[uint8(word>>shift)][n&7])
}

var nthOneInByte = func() (table [256][8]uint8) {
	for b := range table {
		for n, rest := 0, uint8(b); rest != 0; n, rest = n+1, rest&(rest-1) {
			table[b][n] = uint8(bits.TrailingZeros8(rest))
		}
	}
	return table
}()
