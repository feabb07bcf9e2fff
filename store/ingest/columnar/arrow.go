package columnar

import (
	"context"
	"encoding/binary"
	"errors"
	"io"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	flatbuffers "github.com/google/flatbuffers/go"

	"github.com/samplestore/samplestore/store/ingest/internal/jsontext"
	"github.com/samplestore/samplestore/store/ingest/internal/table"
)

const (
	arrowMagic  = "ARROW1"
	maxMetadata = 64 << 20
)

func openArrow(source *io.SectionReader) (table.Table, error) {
	t := &batchTable{}
	return t, guard(func() error {
		start, err := readPart(source, 0, 8)
		if err != nil {
			return err
		}
		// A writer may put a whole table in one batch, which the default limit would refuse.
		options := []ipc.Option{ipc.WithAllocator(allocator), ipc.WithBodySizeLimit(source.Size())}
		if string(start[:len(arrowMagic)]) == arrowMagic {
			return t.openArrowFile(source, options)
		}
		return t.openArrowStream(source, start, options)
	})
}

func (t *batchTable) openArrowFile(source *io.SectionReader, options []ipc.Option) error {
	const footerSchema = 1
	end := source.Size() - 4 - int64(len(arrowMagic))
	tail, err := readPart(source, end, 4+len(arrowMagic))
	if err != nil || string(tail[4:]) != arrowMagic {
		return io.ErrUnexpectedEOF
	}
	size := int(binary.LittleEndian.Uint32(tail))
	if err := checkSchema(source, end-int64(size), size, footerSchema); err != nil {
		return err
	}
	reader, err := ipc.NewFileReader(source, options...)
	if err != nil {
		return err
	}
	t.schema = reader.Schema()
	t.batches = func(_ context.Context, _ []string, visit func(arrow.RecordBatch) bool) error {
		for i := range reader.NumRecords() {
			if batch, err := reader.RecordBatch(i); err != nil || !visit(batch) {
				return err
			}
		}
		return nil
	}
	return nil
}

func (t *batchTable) openArrowStream(source *io.SectionReader, start []byte, options []ipc.Option) error {
	const messageHeader, continuation = 2, 0xffffffff
	at := 4 // older streams have no continuation marker before a message's size
	if binary.LittleEndian.Uint32(start) == continuation {
		at = 8
	}
	if err := checkSchema(source, int64(at), int(binary.LittleEndian.Uint32(start[at-4:])), messageHeader); err != nil {
		return err
	}
	stream, err := ipc.NewReader(source, options...)
	if err != nil {
		return err
	}
	t.schema = stream.Schema()
	t.batches = func(_ context.Context, _ []string, visit func(arrow.RecordBatch) bool) error {
		return drain(stream, visit)
	}
	return stream.Err()
}

func readPart(source *io.SectionReader, offset int64, size int) ([]byte, error) {
	if size > maxMetadata || offset < 0 || offset+int64(size) > source.Size() {
		return nil, errors.New("its metadata is missing, or over the limit of 64 MiB")
	}
	part := make([]byte, size)
	_, err := source.ReadAt(part, offset)
	return part, err
}

// checkSchema checks the flatbuffer at offset, whose root has a schema in the given slot.
// The library allocates for the counts in a schema without looking at them, and running
// out of memory or stack cannot be recovered from. Offsets out of range only panic.
func checkSchema(source *io.SectionReader, offset int64, size, slot int) error {
	const schemaFields, schemaMetadata = 1, 2
	buf, err := readPart(source, offset, size)
	if err != nil {
		return err
	}
	root := flatbuffers.Table{Bytes: buf, Pos: flatbuffers.GetUOffsetT(buf)}
	schema := flatbuffers.Table{Bytes: buf, Pos: root.Indirect(root.Pos + slotOffset(root, slot))}
	if room := len(buf) / 4; !fieldsFit(schema, schemaFields, schemaMetadata, &room, 0) {
		return errors.New("its schema claims more fields than it has room for")
	}
	return nil
}

func slotOffset(t flatbuffers.Table, slot int) flatbuffers.UOffsetT {
	return flatbuffers.UOffsetT(t.Offset(flatbuffers.VOffsetT(4 + 2*slot)))
}

// fieldsFit takes the entries of a schema's or field's two lists, and of all below, out of room.
func fieldsFit(t flatbuffers.Table, fieldsSlot, metadataSlot int, room *int, depth int) bool {
	const fieldChildren, fieldMetadata = 5, 6
	if metadata := slotOffset(t, metadataSlot); metadata != 0 {
		*room -= t.VectorLen(metadata)
	}
	fields := slotOffset(t, fieldsSlot)
	if fields == 0 {
		return *room >= 0
	}
	*room -= t.VectorLen(fields)
	if *room < 0 || depth > jsontext.MaxNesting {
		return false
	}
	for i := range flatbuffers.UOffsetT(t.VectorLen(fields)) {
		field := flatbuffers.Table{Bytes: t.Bytes, Pos: t.Indirect(t.Vector(fields) + 4*i)}
		if !fieldsFit(field, fieldChildren, fieldMetadata, room, depth+1) {
			return false
		}
	}
	return true
}
