package wire

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
)

const (
	// SlotCount is the number of slots in the shared memory.
	SlotCount = 10
	// PartsAhead is how many slots the server has at a time. The others are the client's, to lend to batches.
	PartsAhead = 4
	// RequestSlot is where the client's bodies lie.
	RequestSlot = SlotCount - 1

	prefixSize  = 24
	alignment   = 64
	maxHeadSize = 1 << 30
	maxBodySize = 4 << 30
)

var errNoSlot = errors.New("there is no such slot")

// A Body has plain data, and for sequences an Arrow stream of their other columns. Either may be empty.
type Body struct{ Data, Record []byte }

// Aligned returns where the record starts after data of this size.
func Aligned(size int) int { return (size + alignment - 1) &^ (alignment - 1) }

// sharedMemory is slotCount slots of one size. It is address space: only what is written takes memory.
type sharedMemory []byte

func (m sharedMemory) slot(i byte) []byte {
	size := len(m) / SlotCount
	return m[int(i)*size:][:size:size]
}

// readFrame reads a client's frame.
func readFrame(from io.Reader, memory sharedMemory) (r Request, err error) {
	var prefix [prefixSize]byte
	if _, err := io.ReadFull(from, prefix[:]); err != nil {
		return r, err
	}
	le := binary.LittleEndian
	headSize, dataSize, recordSize := le.Uint32(prefix[:]), le.Uint64(prefix[8:]), le.Uint64(prefix[16:])
	if headSize > maxHeadSize || dataSize > maxBodySize || recordSize > maxBodySize {
		return r, fmt.Errorf("a frame claims %d, %d and %d bytes", headSize, dataSize, recordSize)
	}
	r.slots = [PartsAhead]byte(prefix[4:])
	if slices.Max(r.slots[:]) >= RequestSlot {
		return r, errNoSlot
	}
	head, err := readBytes(from, int(headSize))
	if err == nil {
		err = json.Unmarshal(head, &r)
	}
	whole, start := memory.slot(RequestSlot), Aligned(int(dataSize))
	size := start + int(recordSize)
	if err == nil && size > len(whole) {
		whole, err = readBytes(from, size)
	}
	if err == nil {
		r.Body = Body{whole[:dataSize], whole[start:size]}
	}
	return r, err
}

// readBytes reads n bytes. Beyond a usual size it allocates only as they arrive.
func readBytes(from io.Reader, n int) ([]byte, error) {
	out := bytes.NewBuffer(make([]byte, 0, min(n, 8<<20)+bytes.MinRead))
	_, err := io.CopyN(out, from, int64(n))
	return out.Bytes(), err
}

// writeFrame sends a reply. It copies what of the body is not already in its place in the slot.
func writeFrame(to io.Writer, memory sharedMemory, r Reply, slot byte, b Body) error {
	head, err := json.Marshal(r)
	if err != nil {
		return err
	}
	le := binary.LittleEndian
	prefix := le.AppendUint32(make([]byte, 0, prefixSize), uint32(len(head)))
	prefix = le.AppendUint64(le.AppendUint64(append(prefix, slot, 0, 0, 0), uint64(len(b.Data))), uint64(len(b.Record)))
	frame, start := net.Buffers{prefix, head}, Aligned(len(b.Data))
	if room := memory.slot(slot); start+len(b.Record) <= len(room) {
		copy(room, b.Data)
		copy(room[start:], b.Record)
	} else {
		frame = append(frame, b.Data, make([]byte, start-len(b.Data)), b.Record)
	}
	_, err = frame.WriteTo(to)
	return err
}

// A Failure is an error as the client sees it. Kind chooses the class of exception.
type Failure struct {
	Kind    string `json:"kind"`
	Message string `json:"message"`
}
