package ingest

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"sort"
	"strconv"

	"github.com/samplestore/samplestore/internal/dataset"
	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/store"
)

// A Result describes an import that was committed.
type Result struct {
	Format Format `json:"format"` // of the last file
	Added  int    `json:"added"`  // sequences of a dataset, or values of an array
	// Notes are for the user. They tell what was taken for a header, or left out as a title.
	Notes []string `json:"notes,omitempty"`
}

// Import reads the files at paths, in order, into the named dataset, and commits
// it. A path may be a folder of class folders, or "-" for standard input. After an
// error, or if ctx ends first, the store is as it was. options may be nil.
func Import(ctx context.Context, st *store.Store, name string, paths []string, options *Options) (Result, error) {
	opts := cmp.Or(options, &Options{})
	if err := opts.check(); err != nil {
		return Result{}, err
	}
	im := &importer{store: st, name: name, opts: opts}
	r := &reader{ctx: ctx, opts: opts, sink: im}
	defer im.close()
	if opts.Append {
		ds, err := st.Dataset(name)
		if err != nil {
			return Result{}, err
		}
		if len(ds.Files()) > 0 && !opts.InPlace {
			return Result{}, invalidf("dataset %s is in place, so an append must be too", quote(name))
		}
		r.schema = new(ds.Schema())
	}
	im.keys, im.labels = openSideFiles(ctx, "keys", opts.Keys, opts), openSideFiles(ctx, "labels", opts.Labels, opts)
	if err := r.readAll(paths); err != nil {
		return Result{}, err
	}
	if err := cmp.Or(im.keys.finish(), im.labels.finish(), ctx.Err()); err != nil {
		return Result{}, err
	}
	switch {
	case r.count == 0 && len(paths) == 1:
		return Result{}, inFile(invalidf("there are no records in it"), r.from.name)
	case r.count == 0:
		return Result{}, invalidf("there are no records in the %d files", len(paths))
	}
	if err := im.commit(ctx, r.format); err != nil {
		return Result{}, err
	}
	return Result{Format: r.format, Added: r.count, Notes: r.notes}, nil
}

// An importer is the sink that writes a dataset.
type importer struct {
	store        *store.Store
	name         string
	opts         *Options
	writer       *store.DatasetWriter
	keys, labels *sideFiles
	places       placeLog
}

func (im *importer) begin(from origin, schema store.Schema) (err error) {
	switch {
	case im.writer != nil:
	case im.opts.Append:
		im.writer, err = im.store.AppendDataset(im.name)
	default:
		im.writer, err = im.store.CreateDataset(im.name, &store.DatasetOptions{ChunkSize: im.opts.ChunkSize, Schema: schema, Classes: im.opts.Classes})
	}
	if err == nil && im.opts.InPlace {
		err = dataset.UseFile(im.writer, from.path)
	}
	if err != nil {
		return err
	}
	im.places.begin(from, im.writer.Len())
	return nil
}

func (im *importer) add(rec *record) (err error) {
	if rec.leftOut > 0 && rec.Key == "" {
		rec.Key = strconv.Itoa(im.writer.Len() + rec.leftOut)
	}
	if im.keys != nil {
		if rec.Key, err = im.keys.next(rec.at); err != nil {
			return err
		}
	}
	if im.labels != nil {
		if rec.Label, err = im.labels.next(rec.at); err != nil {
			return err
		}
	}
	if im.opts.InPlace {
		err = dataset.AppendInPlace(im.writer, rec.Sequence, rec.extents)
	} else {
		err = im.writer.Append(rec.Sequence)
	}
	if err != nil {
		return im.refused(rec, err)
	}
	im.places.add(rec.at)
	return nil
}

// refused turns the store's refusal of a record into bad input.
func (im *importer) refused(rec *record, err error) error {
	switch {
	case !errors.Is(err, store.ErrInvalid):
		return err
	case len(rec.Key) > store.MaxKeySize:
		return &InputError{Field: im.opts.Key, Err: fmt.Errorf("the key is over the limit of %d bytes", store.MaxKeySize)}
	case len(rec.Label) > store.MaxLabelSize:
		return &InputError{Field: im.opts.Label, Err: fmt.Errorf("the label is over the limit of %d bytes", store.MaxLabelSize)}
	}
	return &InputError{Err: err}
}

func (im *importer) commit(ctx context.Context, format Format) error {
	err := im.writer.CommitContext(ctx)
	duplicate, ok := errors.AsType[*store.DuplicateKeyError](err)
	if !ok {
		return err
	}
	earlier := fmt.Sprintf("row %d of the dataset", duplicate.Rows[0])
	from, at, _ := im.places.find(duplicate.Rows[1])
	switch firstFrom, firstAt, isNew := im.places.find(duplicate.Rows[0]); {
	case isNew && firstFrom.hasLines:
		earlier = fmt.Sprintf("%s, line %d", firstFrom.name, firstAt)
	case isNew:
		earlier = fmt.Sprintf("%s, record %d", firstFrom.name, firstAt)
	}
	repeated := errs.Errorf(duplicate, "duplicate key %s, first seen in %s", quote(duplicate.Key), earlier)
	err = &InputError{Field: im.opts.Key, Err: repeated}
	if format == Tar {
		err = hint(err, "the files of a sample must be neighbours, as tar --sort=name leaves them")
	}
	return inFile(from.locate(err, at), from.name)
}

func (im *importer) close() {
	if im.writer != nil {
		_ = im.writer.Abort()
	}
	im.keys.close()
	im.labels.close()
}

// A placeLog remembers which line of which file each row came from, since a
// duplicate key comes to light only at the end. Evenly spaced rows take no memory.
type placeLog struct {
	files []filePlaces
	file  *filePlaces // the last
	at    int         // of the latest row
}

type filePlaces struct {
	from     origin
	firstRow int
	runs     []byte // varint pairs: a number of rows, and the lines from each to the one before
	rows     int    // of the last run, which is not in runs
	step     int
}

func (l *placeLog) begin(from origin, row int) {
	l.files = append(l.files, filePlaces{from: from, firstRow: row, step: 1})
	l.file, l.at = &l.files[len(l.files)-1], 0
}

func (l *placeLog) add(at int) {
	f := l.file
	if step := at - l.at; step != f.step {
		f.runs = binary.AppendUvarint(binary.AppendUvarint(f.runs, uint64(f.rows)), uint64(f.step))
		f.rows, f.step = 0, step
	}
	f.rows++
	l.at = at
}

// find returns where a row came from, or false if it was there before the import.
func (l *placeLog) find(row int) (from origin, at int, ok bool) {
	i := sort.Search(len(l.files), func(i int) bool { return l.files[i].firstRow > row }) - 1
	if i < 0 {
		return origin{}, 0, false
	}
	f := l.files[i]
	left := row - f.firstRow + 1
	for runs := f.runs; len(runs) > 0 && left > 0; {
		rows, n := binary.Uvarint(runs)
		step, m := binary.Uvarint(runs[n:])
		taken := min(left, int(rows))
		at, left, runs = at+taken*int(step), left-taken, runs[n+m:]
	}
	return f.from, at + left*f.step, true
}
