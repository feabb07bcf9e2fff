package ingest

import (
	"bytes"
	"context"
	"errors"
	"io"
	"runtime"
	"sync"
	"unicode/utf8"

	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/samplestore/samplestore/internal/dataset"
)

const (
	// blockSize is about how much text is parsed at a time: it stays in a core's
	// cache from the read to the append.
	blockSize = 256 << 10
	// blockSlack is read past blockSize, to find the end of the last record.
	blockSlack = 8 << 10

	byteOrderMark = "\xef\xbb\xbf"
	rawEncoding   = "bytes"
)

var newline = []byte{'\n'}

// A textParser turns text into records, a block at a time.
type textParser interface {
	// cut returns the length of a run of whole records at the start of text, about
	// blockSize long, or 0 if it needs more text. It is called in file order.
	cut(b *block, text []byte, atEOF bool) int
	// parse fills b from b.text. Blocks are parsed concurrently.
	parse(b *block) error
}

// A block is a run of whole records. Its line numbers count from its own start.
type block struct {
	text    []byte
	offset  int64 // of text in the file
	lines   int
	records []record
	dropped int // records that were left out
	leftOut int // those of them that use up a number
	err     error

	buffer  []byte
	arena   arena
	extents []dataset.Extent
	parsed  chan struct{}
}

// A text is a file as UTF-8 with LF or CRLF line ends.
type text struct {
	source    io.Reader
	interrupt func() // ends a read that waits on a pipe
	pending   []byte // read, and not yet in a block
	offset    int64  // of pending in the file
	lines     int    // before pending
	atEOF     bool
	verbatim  bool // the bytes are the file's own, but for crEnds
	crEnds    bool // each LF stands for a CR in the file
	// large is the latest buffer for text that outgrew a block's own. It is
	// used again, as spare, only while no block is out.
	large, spare []byte
}

func (r *reader) readText(in *input) (err error) {
	r.from.hasLines = true
	t, err := openText(in, r.opts.Encoding)
	if err != nil {
		return err
	}
	if array, ok := r.sink.(*arraySink); ok && r.listsNumbers(t.pending) {
		return r.readNumbers(t, array)
	}
	if err := t.fillFirstLine(); err != nil {
		return err
	}
	if isBlank(t.pending) {
		return nil
	}
	if r.onlyLines {
		r.format = Lines
	} else if r.format == "" {
		r.format = textFormat(t.pending, r.opts)
		if r.format != Lines && !r.opts.namesFields() {
			defer func() { err = hint(err, "the text was taken for "+string(r.format)+", which --format can change") }()
		}
	}
	if err := r.opts.checkFormat(r.format); err != nil {
		return err
	}
	if r.opts.InPlace && !t.verbatim {
		return invalidf("--in-place needs a UTF-8 file")
	}
	switch r.format {
	case JSONL:
		return r.readJSON(t)
	case CSV, TSV:
		return r.readCSV(t)
	case CTF:
		return r.readCTF(t)
	default:
		return r.readLines(t)
	}
}

// openText decodes in, and reads its first block.
func openText(in *input, encoding string) (*text, error) {
	t := &text{source: in, interrupt: in.interrupt, verbatim: true}
	switch head := view(in.head()); {
	case encoding == rawEncoding:
	case len(head) >= 3 && head[:3] == byteOrderMark:
		skipped, _ := in.Discard(len(byteOrderMark))
		t.offset = int64(skipped)
	case len(head) >= 2 && (head[:2] == "\xff\xfe" || head[:2] == "\xfe\xff"):
		t.source, t.verbatim = transform.NewReader(in, unicode.BOMOverride(transform.Nop)), false
	case encoding != "":
		charset, err := htmlindex.Get(encoding)
		if err != nil {
			return nil, invalidf("unknown --encoding %q", encoding)
		}
		if charset != unicode.UTF8 {
			t.source, t.verbatim = charset.NewDecoder().Reader(in), false
		}
	}
	if len(in.head()) < peekSize { // a small file needs no block's worth of memory
		whole := bytes.NewBuffer(make([]byte, 0, len(in.head())+bytes.MinRead))
		if _, err := whole.ReadFrom(t.source); err != nil {
			return nil, err
		}
		t.pending, t.atEOF = whole.Bytes(), true
	} else if err := t.fill(); err != nil {
		return nil, err
	}
	if encoding != rawEncoding && bytes.Count(t.pending, []byte{0}) > len(t.pending)/8 {
		return nil, invalidf("not text, or UTF-16 with no byte order mark; give --format or --encoding utf-16le")
	}
	if endsLinesWithCR(t.pending) {
		crToLF(t.pending)
		t.source, t.crEnds = crReader{t.source}, true
		return t, t.fill()
	}
	return t, nil
}

// fillFirstLine reads ahead to the end of the first line that is not blank.
func (t *text) fillFirstLine() error {
	for !t.atEOF && bytes.IndexByte(bytes.TrimLeft(t.pending, " \t\r\n"), '\n') < 0 {
		if len(t.pending) > maxLookahead && listOfObjects.Match(t.pending[:peekSize]) {
			break // a whole document on one line
		}
		if len(t.pending) > maxTextRecordSize+blockSize {
			return afterLines(tooLarge(maxTextRecordSize), 1)
		}
		if err := t.fill(); err != nil {
			return err
		}
	}
	return nil
}

// fill reads more into t.pending: a block's worth, or half as much again.
func (t *text) fill() error {
	const most = maxTextRecordSize + 2*blockSize
	have := len(t.pending)
	want := min(max(blockSize+blockSlack, have+have/2), max(most, have+blockSize))
	if want > cap(t.pending) {
		if want > cap(t.spare) {
			// Growing in few steps leaves little garbage, and pages that stay unused cost nothing.
			t.spare = make([]byte, 0, max(want, min(4*have, most)))
		}
		t.pending = append(t.spare[:0], t.pending...)
		t.large, t.spare = t.pending, nil
	}
	n, err := io.ReadFull(t.source, t.pending[have:want])
	t.pending = t.pending[:have+n]
	t.atEOF = errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
	if t.atEOF {
		return nil
	}
	return err
}

// skip passes over the first n pending bytes.
func (t *text) skip(n int) {
	t.lines += bytes.Count(t.pending[:n], newline)
	t.pending, t.offset = t.pending[n:], t.offset+int64(n)
}

// endsLinesWithCR reports whether head is text as classic Mac programs save it.
func endsLinesWithCR(head []byte) bool {
	cr := bytes.IndexByte(head, '\r')
	return cr >= 0 && bytes.IndexByte(head[:cr], '\n') < 0 && !bytes.Contains(head, []byte("\r\n")) &&
		bytes.Count(head, []byte{'\r'}) > bytes.Count(head, newline)
}

// A crReader turns CR into LF.
type crReader struct{ source io.Reader }

func (c crReader) Read(p []byte) (int, error) {
	n, err := c.source.Read(p)
	crToLF(p[:n])
	return n, err
}

func crToLF(text []byte) {
	for i, b := range text {
		if b == '\r' {
			text[i] = '\n'
		}
	}
}

// next cuts the next block from the text. At the end, b.text is empty.
func (t *text) next(b *block, p textParser) {
	if cap(b.arena) > max(8*blockSize, 4*len(b.arena)) {
		b.arena = nil
	}
	clear(b.records) // so that they hold no oversized buffer
	*b = block{
		offset: t.offset, records: b.records[:0],
		buffer: b.buffer, arena: b.arena[:0], extents: b.extents[:0], parsed: b.parsed,
	}
	if len(t.pending) <= cap(b.buffer) {
		t.pending = append(b.buffer[:0], t.pending...)
	}
	for b.err == nil {
		if len(t.pending) > blockSize || t.atEOF {
			if n := p.cut(b, t.pending, t.atEOF); n > 0 || t.atEOF || b.err != nil {
				b.text, t.pending, t.offset = t.pending[:n], t.pending[n:], t.offset+int64(n)
				return
			}
		}
		if len(t.pending) > maxTextRecordSize+blockSize {
			b.err = afterLines(tooLarge(maxTextRecordSize), 1+bytes.Count(t.pending[:blockSize], newline))
			return
		}
		b.err = t.fill()
	}
}

// parseBlocks passes the records of t to the sink in order, while the blocks
// after them are read and parsed. It returns how many records were left out.
func (r *reader) parseBlocks(t *text, p textParser) (dropped int, err error) {
	workers := min(runtime.GOMAXPROCS(0), 8)
	depth := 2*workers + 2
	if t.atEOF && len(t.pending) <= blockSize {
		workers, depth = 1, 1
	}
	for len(r.blocks) < depth {
		r.blocks = append(r.blocks, &block{buffer: make([]byte, 2*blockSize), parsed: make(chan struct{}, 1)})
	}
	free, work, ordered := make(chan *block, depth), make(chan *block, depth), make(chan *block, depth)
	for _, b := range r.blocks[:depth] {
		free <- b
	}
	ctx, cancel := context.WithCancel(r.ctx)
	var running sync.WaitGroup
	defer running.Wait()
	defer t.interrupt()
	defer cancel()
	running.Go(func() { t.cutBlocks(ctx, p, free, work, ordered) })
	for range workers {
		running.Go(func() {
			for b := range work {
				b.parse(p, r.opts.Encoding != rawEncoding)
			}
		})
	}

	line := t.lines
	for b := range ordered {
		<-b.parsed
		for i := range b.records {
			b.records[i].at += line
			b.records[i].leftOut += r.leftOut
			if len(b.records[i].Data) > maxTextRecordSize {
				return 0, afterLines(tooLarge(maxTextRecordSize), b.records[i].at)
			}
			if err := r.add(&b.records[i]); err != nil {
				return 0, err
			}
		}
		if b.err != nil {
			return 0, afterLines(b.err, line)
		}
		line, dropped, r.leftOut = line+b.lines, dropped+b.dropped, r.leftOut+b.leftOut
		free <- b
	}
	return dropped, ctx.Err()
}

// cutBlocks fills free blocks, and sends each to both work and ordered.
func (t *text) cutBlocks(ctx context.Context, p textParser, free, work, ordered chan *block) {
	const hugeBlock = 2 << 20
	defer close(work)
	defer close(ordered)
	var idle []*block
	for need := 1; ; {
		for len(idle) < need {
			select {
			case b := <-free:
				b.text = nil
				idle = append(idle, b)
			case <-ctx.Done():
				return
			}
		}
		t.spare = nil
		if len(idle) == cap(free) {
			t.spare = t.large
		}
		b := idle[len(idle)-1] // the latest, whose memory is warm
		idle = idle[:len(idle)-1]
		t.next(b, p)
		last := b.err != nil || t.atEOF && len(t.pending) == 0
		need = 1
		if len(b.text) > hugeBlock {
			need = cap(free) // hold one huge block at a time
		}
		work <- b
		ordered <- b
		if last {
			return
		}
	}
}

func (b *block) parse(p textParser, checkUTF8 bool) {
	if checkUTF8 && !utf8.Valid(b.text) {
		b.records, b.err = nil, notUTF8(b.text)
	} else if b.err == nil {
		b.err = p.parse(b)
	}
	b.parsed <- struct{}{}
}

// notUTF8 returns the error for the first line of text that is not UTF-8, if any.
func notUTF8(text []byte) error {
	at := 0
	for line := range bytes.Lines(text) {
		at++
		if !utf8.Valid(line) {
			return afterLines(errNotUTF8(), at)
		}
	}
	return nil
}

func errNotUTF8() error {
	return invalidf("not UTF-8; name the file's encoding, as in --encoding windows-1252")
}

// locate notes that data, to be found at start in b.text, is a record's whole data.
func (b *block) locate(start int, data []byte) []dataset.Extent {
	b.extents = append(b.extents, dataset.Extent{Offset: b.offset + int64(start), Size: len(data)})
	return b.extents[len(b.extents)-1:]
}
