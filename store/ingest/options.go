package ingest

import (
	"io"
	"slices"
	"strings"

	"github.com/samplestore/samplestore/store"
)

// A Format is a kind of file.
type Format string

// The formats that [Import] reads. [Export] writes Lines, JSONL, CSV, NPY and Tar.
const (
	Lines   Format = "lines"
	JSONL   Format = "jsonl"
	CSV     Format = "csv"
	TSV     Format = "tsv"
	CTF     Format = "ctf"
	NPY     Format = "npy"
	Parquet Format = "parquet"
	Arrow   Format = "arrow"
	Tar     Format = "tar"
	Folder  Format = "folder"
)

// The layouts of a record's data, as a schema's Format names them.
const (
	layoutLines      = "lines"      // a line of text without its line end
	layoutText       = "text"       // UTF-8 text
	layoutJSON       = "jsonl"      // one JSON value
	layoutCSV        = "csv"        // one RFC 4180 row, under the schema's Columns
	layoutCTF        = "ctf"        // lines of the CNTK Text Format
	layoutTensor     = "tensor"     // little-endian values of the schema's DType and Shape
	layoutWebDataset = "webdataset" // a msgpack map from extension to contents
	layoutBytes      = "bytes"
)

// Limits on input, beside store.MaxKeySize, store.MaxDataSize and jsontext.MaxNesting.
const (
	maxTextRecordSize = min(128<<20, store.MaxDataSize)
	maxColumns        = 1 << 17 // of a CSV row
)

// Options say how to read the files. Each is the flag of "storectl import" with its name.
// The zero value tells each file's format from its name and contents, keeps whole records
// and numbers them. An option that means nothing for a file's format is refused.
type Options struct {
	Format Format

	// Key, Label, Data and Samples name the fields that give a sequence its key,
	// label, data and sample count. A field is a column, a path such as
	// "meta.tags.0" in a nested record, or the extension of a tar member.
	// In CTF, Label names a stream and Samples names the main stream.
	Key, Label, Data, Samples string

	// DType stores the data, a list of numbers, as values of this NumPy type,
	// such as "uint16". A JSON list of integers becomes "int32" by default.
	DType string

	// Keys and Labels name files that hold a key or a label for each record,
	// in order, as .npy arrays or as lines of text.
	Keys, Labels []string

	// Classes is that of [store.DatasetOptions]. The flag --classes-from gives it those of a dataset.
	Classes []string

	// Encoding names the character set of text files, such as "windows-1252".
	// The default is UTF-8, or what a byte order mark says. "bytes" takes
	// the text as it is, unchecked.
	Encoding string

	// Separator is the byte between CSV fields; 0 finds it.
	Separator byte
	// HeaderLine is the line of a CSV file's header, from 1; 0 finds it.
	HeaderLine int
	// NoHeader says that a CSV file has no header. Its columns are then named
	// by Columns, which implies NoHeader, or "1", "2" and so on.
	NoHeader bool
	Columns  []string
	// NoQuotes says that quotes in a CSV or TSV file are ordinary characters.
	NoQuotes bool

	// SkipIDs makes each line of a CTF file a sequence, whatever its id.
	SkipIDs bool

	// Append adds to the dataset, which must exist and have the same schema.
	Append bool
	// InPlace stores only an index, and leaves the data in the files.
	InPlace bool
	// ChunkSize is that of [store.DatasetOptions].
	ChunkSize int

	// Stdin is read for the path "-". The default is [os.Stdin].
	Stdin io.Reader
	// Progress is told, on the caller's goroutine, how many bytes of the files
	// have been read. The total is 0 when it is not known, as for a pipe.
	Progress func(done, total int64)
}

// namesFields reports whether any part of a sequence is to come from a field.
func (o *Options) namesFields() bool {
	return o.Key != "" || o.Label != "" || o.Data != "" || o.Samples != ""
}

// The parts of a sequence that fields can give, as indexes into [Options.fields].
const (
	keyField = iota
	labelField
	dataField
	samplesField
	fieldCount
)

func (o *Options) fields() [fieldCount]string {
	return [fieldCount]string{keyField: o.Key, labelField: o.Label, dataField: o.Data, samplesField: o.Samples}
}

// check refuses options that are wrong whatever the files hold.
func (o *Options) check() error {
	formats := []Format{Lines, JSONL, CSV, TSV, CTF, NPY, Parquet, Arrow, Tar, Folder}
	switch {
	case o.Format != "" && !slices.Contains(formats, o.Format):
		return invalidf("unknown format %q; the formats are %s", o.Format, list(formats))
	case o.DType != "" && !dtypeNamed(o.DType).parsable():
		return invalidf("unknown --dtype %q; use int8 to int64, uint8 to uint64, float32 or float64", o.DType)
	case o.Key != "" && len(o.Keys) > 0:
		return invalidf("give --key or --keys, not both")
	case o.Label != "" && len(o.Labels) > 0:
		return invalidf("give --label or --labels, not both")
	case o.HeaderLine < 0:
		return invalidf("--header-line counts from 1")
	case o.HeaderLine > 0 && (o.NoHeader || len(o.Columns) > 0):
		return invalidf("--header-line contradicts --no-header and --columns")
	case o.Separator >= 0x80 || strings.IndexByte("\"\r\n", o.Separator) >= 0:
		return invalidf("%q cannot separate fields", o.Separator)
	case o.InPlace && o.DType != "":
		return invalidf("--in-place leaves the data as it is, so it cannot take --dtype")
	case o.Append && o.Classes != nil:
		return invalidf("an append keeps the dataset's classes, so it cannot be given any")
	case o.Append && o.ChunkSize != 0:
		return invalidf("--chunk-size is fixed when a dataset is created, so --append cannot take it")
	}
	return nil
}

// checkFormat refuses options that a file of the given format would ignore.
func (o *Options) checkFormat(format Format) error {
	tables := []Format{CSV, TSV}
	records := []Format{JSONL, CSV, TSV, Parquet, Arrow, Tar}
	for _, option := range []struct {
		name    string
		set     bool
		formats []Format
	}{
		{"--key", o.Key != "", records},
		{"--data", o.Data != "", records},
		{"--label", o.Label != "", append(records, CTF)},
		{"--samples", o.Samples != "", append(records, CTF)},
		{"--dtype", o.DType != "", append(records, Lines)},
		{"--encoding", o.Encoding != "", []Format{Lines, JSONL, CSV, TSV, CTF}},
		{"--separator", o.Separator != 0, tables},
		{"--header-line", o.HeaderLine != 0, tables},
		{"--no-header", o.NoHeader, tables},
		{"--columns", len(o.Columns) > 0, tables},
		{"--no-quotes", o.NoQuotes, tables},
		{"--skip-ids", o.SkipIDs, []Format{CTF}},
		{"--in-place", o.InPlace, []Format{Lines, JSONL, CTF, Tar}},
	} {
		if !option.set || slices.Contains(option.formats, format) {
			continue
		}
		hint := ""
		if (format == NPY || format == Lines) && (option.name == "--key" || option.name == "--label") {
			hint = "; " + option.name + "s FILE takes them from a second file"
		}
		return invalidf("the format is %s, and %s is for %s%s", format, option.name, list(option.formats), hint)
	}
	return nil
}
