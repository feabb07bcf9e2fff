package reservoir

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/samplestore/samplestore/codec"
	"github.com/samplestore/samplestore/internal/batch"
	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/internal/ondisk"
)

// An exported reservoir is streamMagic and then envelopes. The first has the header as JSON. Each
// other has the slot of its first sample, and then samples with their lengths before them, as uvarints.
const (
	streamMagic     = "samplestore reservoir\n"
	streamFrameSize = 1 << 20
)

// Export writes the reservoir as a checksummed stream, from which
// ImportReservoir makes an exact copy on any machine. Adds and checkpoints go on meanwhile.
func (r *Reservoir[T]) Export(w io.Writer) error {
	r.mu.Lock()
	h, held := r.current(), &core{name: r.name, set: r.set.Snapshot(), ended: r.ended}
	r.mu.Unlock()
	defer held.set.Release()
	if held.ended != nil {
		return r.about(held.ended)
	}
	header, err := json.Marshal(h)
	if err != nil {
		return err
	}
	if _, err := w.Write(append([]byte(streamMagic), ondisk.Wrap(ondisk.KindStream, header)...)); err != nil {
		return err
	}
	var frame []byte
	slot := 0
	return held.visit(context.Background(), batch.UpTo(h.Held()), func(data []byte) error {
		if len(frame) == 0 {
			frame = binary.AppendUvarint(append(frame, make([]byte, ondisk.HeaderSize)...), uint64(slot))
		}
		frame = append(binary.AppendUvarint(frame, uint64(len(data))), data...)
		slot++
		if slot < h.Held() && len(frame) < streamFrameSize {
			return nil
		}
		ondisk.Seal(ondisk.KindStream, frame)
		_, err := w.Write(frame)
		frame = frame[:0]
		return err
	})
}

// Import is store.ImportReservoir.
func Import[T any](g *Group, name string, c codec.Codec[T], stream io.Reader) (*Reservoir[T], error) {
	return build(g, name, c, func() (contents, error) {
		codecName, err := nameOf(c)
		if err != nil {
			return contents{}, err
		}
		frames := frameReader{stream: stream}
		h, err := frames.header()
		if err == nil {
			err = Options{}.match(codecName, h)
		}
		if err != nil {
			return contents{}, err
		}
		built := g.emptyContents(h)
		for err == nil && built.set.Len() < h.Held() {
			err = frames.samples(built)
		}
		return built, err
	})
}

type frameReader struct {
	stream io.Reader
	frame  bytes.Buffer
}

func badStream(format string, args ...any) error {
	return errs.Invalidf("not a sound reservoir export: %s", fmt.Sprintf(format, args...))
}

// more appends n bytes of the stream to the frame, which grows only as they arrive.
func (f *frameReader) more(n int) error {
	_, err := io.CopyN(&f.frame, f.stream, int64(n))
	if errors.Is(err, io.EOF) {
		return badStream("it ends early")
	}
	return err
}

func (f *frameReader) next() ([]byte, error) {
	f.frame.Reset()
	if err := f.more(ondisk.HeaderSize); err != nil {
		return nil, err
	}
	if err := f.more(max(ondisk.Peek(f.frame.Bytes()).Size-ondisk.HeaderSize, 0)); err != nil {
		return nil, err
	}
	payload, err := ondisk.Open(ondisk.KindStream, f.frame.Bytes())
	if errors.Is(err, errs.ErrCorrupt) {
		return nil, badStream("%v", err)
	}
	return payload, err
}

func (f *frameReader) header() (h Header, err error) {
	if err := f.more(len(streamMagic)); err != nil {
		return h, err
	}
	if f.frame.String() != streamMagic {
		return h, badStream("it does not start with %q", streamMagic)
	}
	payload, err := f.next()
	if err != nil {
		return h, err
	}
	if err := json.Unmarshal(payload, &h); err != nil {
		return h, badStream("%v", err)
	}
	if min(h.Draws, h.Inherited, h.Seen) < 0 || max(h.Draws, h.Seen) > 1<<60 {
		return h, badStream("a count is out of range")
	}
	return h, h.check()
}

func (f *frameReader) samples(c contents) error {
	rest, err := f.next()
	if err != nil {
		return err
	}
	first, n := binary.Uvarint(rest)
	if n <= 0 || first != uint64(c.set.Len()) {
		return badStream("the frame for slot %d is missing", c.set.Len())
	}
	rest = rest[n:]
	for len(rest) > 0 {
		size, n := binary.Uvarint(rest)
		if n <= 0 || size > uint64(min(len(rest)-n, ondisk.MaxDataSize)) || c.set.Len() == c.header.Held() {
			return badStream("slot %d does not fit", c.set.Len())
		}
		if err := c.fill(rest[n : n+int(size)]); err != nil {
			return err
		}
		rest = rest[n+int(size):]
	}
	return nil
}
