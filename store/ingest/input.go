package ingest

import (
	"bufio"
	"bytes"
	"compress/bzip2"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

const (
	stdinPath = "-"
	stdinName = "standard input"
	peekSize  = 64 << 10
)

// An input is an open file, decompressed.
type input struct {
	*bufio.Reader
	// file is set if the bytes read are those of a regular file, offset for offset.
	file      *os.File
	size      int64 // of file
	closers   []func()
	interrupt func() // ends a read that waits on a pipe
}

func (in *input) close() {
	in.interrupt()
	for i := len(in.closers) - 1; i >= 0; i-- {
		in.closers[i]()
	}
}

// head returns the first bytes without consuming them. A failure to read
// comes back when they are consumed.
func (in *input) head() []byte {
	head, _ := in.Peek(peekSize)
	return head
}

// open opens path, and adds the bytes taken from it to r.done as they are read.
func (r *reader) open(path string) (*input, error) {
	in := &input{interrupt: func() {}}
	source := r.opts.Stdin
	if source == nil {
		source = os.Stdin
	}
	if path != stdinPath {
		file, err := os.Open(path)
		if err != nil {
			return nil, pathError(err)
		}
		in.closers = append(in.closers, func() { _ = file.Close() })
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			in.file, in.size = file, info.Size()
		}
		source = file
	}
	if in.file == nil {
		source = in.interruptible(r.ctx, source)
	}
	if r.buffer == nil {
		r.buffer = bufio.NewReaderSize(nil, peekSize)
	}
	in.Reader = r.buffer
	in.Reset(&meter{ctx: r.ctx, source: source, done: &r.done})
	if err := in.decompress(); err != nil {
		in.close()
		return nil, err
	}
	if in.Reader != r.buffer {
		r.buffer = nil // a decompressor may read ahead from it on another goroutine
	}
	return in, nil
}

// pathError reports a file that cannot be opened as bad input.
func pathError(err error) error {
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		return &InputError{File: failed.Path, Err: failed.Err}
	}
	return err
}

// interruptible returns a reader of source that stops waiting when ctx is done.
func (in *input) interruptible(ctx context.Context, source io.Reader) io.Reader {
	pr, pw := io.Pipe()
	go func() {
		_, err := io.Copy(pw, source)
		pw.CloseWithError(err)
	}()
	stop := context.AfterFunc(ctx, func() { pw.CloseWithError(ctx.Err()) })
	in.interrupt = func() { stop(); _ = pr.Close() }
	return pr
}

// A meter counts the bytes read. It keeps its first error, which a peek would
// otherwise use up.
type meter struct {
	ctx    context.Context
	source io.Reader
	done   *atomic.Int64
	err    error
}

func (m *meter) Read(p []byte) (n int, err error) {
	if m.err == nil {
		m.err = m.ctx.Err()
	}
	if m.err == nil {
		n, m.err = m.source.Read(p)
		m.done.Add(int64(n))
	}
	return n, m.err
}

var (
	zstdMagic  = regexp.MustCompile(`^(?:28b52ffd|5.2a4d18)`) // in hex: a frame, or a skippable one
	bzip2Magic = regexp.MustCompile(`^BZh[1-9]1AY&SY`)
)

func (in *input) decompress() error {
	var plain io.Reader
	switch head := in.head(); {
	case bytes.HasPrefix(head, []byte("\x1f\x8b")):
		unzipped, err := gzip.NewReader(in.Reader)
		if err != nil {
			return damaged("gzip data", err)
		}
		plain = unzipped
	case zstdMagic.MatchString(hex.EncodeToString(head[:min(len(head), 4)])):
		decoder, err := zstd.NewReader(in.Reader, zstd.WithDecoderMaxWindow(256<<20))
		if err != nil {
			return err
		}
		in.closers = append(in.closers, decoder.Close)
		plain = decoder
	case bzip2Magic.Match(head):
		plain = bzip2.NewReader(in.Reader)
	default:
		return nil
	}
	in.Reader, in.file = bufio.NewReaderSize(&decompressor{plain: plain}, peekSize), nil
	return nil
}

// A decompressor reports a damaged stream as bad input, and keeps doing so.
type decompressor struct {
	plain io.Reader
	err   error
}

func (d *decompressor) Read(p []byte) (n int, err error) {
	if d.err == nil {
		n, d.err = d.plain.Read(p)
		if d.err != nil && !errors.Is(d.err, io.EOF) {
			d.err = damaged("compressed data", d.err)
		}
	}
	return n, d.err
}

// damaged blames the input for a decoder's error, unless the cause lies elsewhere.
func damaged(what string, err error) error {
	_, isInput := errors.AsType[*InputError](err)
	_, isSystem := errors.AsType[*fs.PathError](err)
	switch {
	case isInput, isSystem, errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
		return err
	case errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, io.EOF):
		// Not wrapped: callers would take it for an ordinary end of file.
		return invalidf("the %s is cut short", what)
	}
	return invalidf("the %s cannot be read: %w", what, err)
}

// seekable makes sure that in.file is set, by spooling to a temporary file.
// Its contents are then what was left to read.
func (in *input) seekable() error {
	if in.file != nil {
		return nil
	}
	file, err := os.CreateTemp("", "samplestore-*")
	if err != nil {
		return fmt.Errorf("it must first be copied to a temporary file, so set TMPDIR to a folder with room: %w", err)
	}
	in.closers = append(in.closers, func() { _ = file.Close(); _ = os.Remove(file.Name()) })
	in.file = file
	in.size, err = io.Copy(file, in.Reader)
	return err
}

var formatsByExtension = map[string]Format{
	".jsonl": JSONL, ".ndjson": JSONL, ".jsonlines": JSONL, ".json": JSONL,
	".csv": CSV, ".tsv": TSV, ".tab": TSV, ".ctf": CTF, ".npy": NPY,
	".parquet": Parquet, ".pq": Parquet, ".arrow": Arrow, ".arrows": Arrow, ".feather": Arrow, ".ipc": Arrow,
	".tar": Tar, ".tgz": Tar,
}

// namedFormat returns the format that path's extension stands for, or "".
func namedFormat(path string) Format {
	name := strings.ToLower(path)
	for _, compression := range []string{".gz", ".gzip", ".zst", ".zstd", ".bz2"} {
		name = strings.TrimSuffix(name, compression)
	}
	return formatsByExtension[filepath.Ext(name)]
}

// binaryFormat returns the format whose signature head has, or "".
func binaryFormat(head []byte) (Format, error) {
	starts := func(magic string) bool { return bytes.HasPrefix(head, []byte(magic)) }
	switch {
	case starts(npyMagic):
		return NPY, nil
	case starts("PAR1\x15"):
		return Parquet, nil
	case starts("ARROW1\x00"), starts("\xff\xff\xff\xff"):
		return Arrow, nil
	case len(head) > 262 && string(head[257:262]) == "ustar" && bytes.IndexByte(head[:257], 0) >= 0:
		return Tar, nil
	case starts("PK\x03\x04"):
		return "", invalidf("this is a zip archive: unzip an .npz or .zip file first, and save a workbook as CSV")
	case starts("\xfd7zXZ\x00"):
		return "", invalidf("xz is not read: pipe the file through xzcat, and give - as its name")
	}
	return "", nil
}

var ctfStart = regexp.MustCompile(
	`^(?:\s*\|#[^|\n]*)*\s*\d*[ \t]*(?:\|#[^|\n]*)*\|[A-Za-z_]\w*[ \t]+[-+]?\d[-+.:\deE]*(?:\s*\||\s*\n|\s*$|[ \t]+[-+]?\d)`)

// textFormat tells the format of text whose file name does not.
func textFormat(head []byte, opts *Options) Format {
	first, _, _ := bytes.Cut(bytes.TrimSpace(head), newline)
	switch {
	case bytes.HasPrefix(first, []byte("{")) && (isJSON(first) || opts.namesFields()):
		return JSONL
	case bytes.HasPrefix(first, []byte("[")) && opts.namesFields():
		return JSONL
	case ctfStart.Match(head[:min(len(head), peekSize)]):
		return CTF
	case opts.namesFields() || opts.Separator != 0 || opts.NoHeader || opts.HeaderLine != 0 || len(opts.Columns) > 0:
		return CSV
	}
	return Lines
}
