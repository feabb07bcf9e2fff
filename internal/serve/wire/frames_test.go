package wire

import (
	"bytes"
	"encoding/binary"
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzReadFrame(f *testing.F) {
	frame := func(head string, dataSize int) []byte {
		out := binary.LittleEndian.AppendUint32(nil, uint32(len(head)))
		out = binary.LittleEndian.AppendUint64(append(out, 0, 1, 2, 3), uint64(dataSize))
		return append(binary.LittleEndian.AppendUint64(out, 0), head...)
	}
	f.Add(frame(`{"op":"add","on":1,"args":{},"release":[2]}`, 4))
	f.Add(append(frame(`{}`, 128), make([]byte, 128)...))
	f.Add(bytes.Repeat([]byte{0xff}, prefixSize))
	f.Fuzz(func(t *testing.T, sent []byte) {
		if r, err := readFrame(bytes.NewReader(sent), make(sharedMemory, SlotCount*alignment)); err == nil {
			require.EqualValues(t, binary.LittleEndian.Uint64(sent[8:]), len(r.Body.Data))
			require.EqualValues(t, binary.LittleEndian.Uint64(sent[16:]), len(r.Body.Record))
		}
	})
}
