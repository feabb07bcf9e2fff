package ingest

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"sync/atomic"
	"unsafe"

	"github.com/samplestore/samplestore/internal/dataset"
	"github.com/samplestore/samplestore/store"
)

// A record is a sequence on its way from a file. Its strings and slices are
// views of the reader's buffers.
type record struct {
	store.Sequence
	at int // its line, or its number in a file without lines, from 1
	// leftOut counts the records before it that were dropped, and that its default key must still count.
	leftOut int
	// extents locate the data in the file, for an import in place.
	extents []dataset.Extent
}

// A sink takes what a reader finds.
type sink interface {
	// begin comes before the records of each file that has any.
	begin(from origin, schema store.Schema) error
	add(rec *record) error
}

// An origin is the file that records come from.
type origin struct {
	path, name string
	hasLines   bool
}

// locate puts an error at a record's place in the file.
func (o origin) locate(err error, at int) error {
	if o.hasLines {
		return afterLines(err, at)
	}
	return inRecord(err, at)
}

// A reader passes the records of files to a sink.
type reader struct {
	ctx  context.Context
	opts *Options
	sink sink
	// schema is that of the records so far, or of the dataset they join.
	// Files adapt to it where they can.
	schema *store.Schema
	// onlyLines reads any text as plain lines; rawJSON makes no tensors of JSON lists.
	onlyLines, rawJSON bool

	from   origin
	format Format // of the latest file
	count  int    // of records
	notes  []string
	// leftOut counts the records of earlier blocks that were dropped, but have used up their numbers.
	leftOut int

	// These are kept from file to file, of which there may be thousands.
	blocks []*block
	buffer *bufio.Reader

	done     atomic.Int64 // bytes read
	total    int64
	reported int64
}

func (r *reader) readAll(paths []string) error {
	if len(paths) == 0 {
		return invalidf("no file was given")
	}
	if err := r.measure(paths); err != nil {
		return err
	}
	for _, path := range paths {
		r.from = origin{path: path, name: path}
		if path == stdinPath {
			r.from.name = stdinName
		}
		err := r.read(path)
		if r.ctx.Err() != nil {
			return r.ctx.Err()
		}
		if err != nil {
			return inFile(err, r.from.name)
		}
		r.report()
	}
	return nil
}

// measure finds the total for progress, and a missing file before any work is done.
func (r *reader) measure(paths []string) error {
	known := true
	for _, path := range paths {
		if path == stdinPath {
			known = false
			continue
		}
		info, err := os.Stat(path)
		if err != nil {
			return pathError(err)
		}
		known = known && info.Mode().IsRegular()
		r.total += info.Size()
	}
	if !known {
		r.total = 0
	}
	return nil
}

func (r *reader) read(path string) error {
	if info, err := os.Stat(path); path != stdinPath && err == nil && info.IsDir() {
		return r.readFolder(path)
	}
	in, err := r.open(path)
	if err != nil {
		return err
	}
	defer in.close()
	if r.opts.InPlace && in.file == nil {
		return invalidf("--in-place needs an uncompressed file on disk")
	}
	return r.readInput(in)
}

func (r *reader) readInput(in *input) (err error) {
	r.format = r.opts.Format
	if r.format == "" {
		if r.format, err = binaryFormat(in.head()); err != nil {
			return err
		}
	}
	if r.format == "" {
		r.format = namedFormat(r.from.path)
	}
	var read func(*input) error
	switch r.format {
	case NPY:
		read = r.readNPY
	case Tar:
		read = r.readTar
	case Parquet, Arrow:
		read = r.readTable
	case Folder:
		return invalidf("not a folder")
	default:
		return r.readText(in)
	}
	if err := r.opts.checkFormat(r.format); err != nil {
		return err
	}
	return read(in)
}

func (r *reader) begin(schema store.Schema) error {
	if r.schema == nil {
		r.schema = &schema
	} else if !sameSchema(*r.schema, schema) {
		return invalidf("it holds %s, but the dataset holds %s", describe(schema), describe(*r.schema))
	}
	return r.sink.begin(r.from, schema)
}

func (r *reader) add(rec *record) error {
	const reportEvery = 1 << 20
	if err := r.sink.add(rec); err != nil {
		return r.from.locate(err, rec.at)
	}
	r.count++
	if r.done.Load()-r.reported >= reportEvery {
		r.report()
		return r.ctx.Err()
	}
	return nil
}

// advance counts bytes that were read other than in order.
func (r *reader) advance(n int64) { r.done.Add(n) }

func (r *reader) report() {
	done := r.done.Load()
	r.reported = done
	if r.total > 0 {
		done = min(done, r.total)
	}
	if r.opts.Progress != nil {
		r.opts.Progress(done, r.total)
	}
}

// notef tells the user of something in the file that did not become a record.
func (r *reader) notef(format string, args ...any) {
	const most = 20
	switch {
	case len(r.notes) < most:
		r.notes = append(r.notes, r.from.name+": "+fmt.Sprintf(format, args...))
	case len(r.notes) == most:
		r.notes = append(r.notes, "further notes are left out")
	}
}

// view returns b as a string that is valid while b is unchanged.
func view(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// An arena holds the bytes that parsing makes. What it has handed out stays
// valid until it is reset, even if it grows.
type arena []byte

// keep takes the result of appending to the arena, and returns what was appended.
func (a *arena) keep(grown []byte) []byte {
	added := grown[len(*a):]
	*a = grown
	return added
}

func (a *arena) reset() { *a = (*a)[:0] }
