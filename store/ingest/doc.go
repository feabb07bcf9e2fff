// Package ingest turns the files that people already have into datasets, and
// datasets back into files.
//
// [Import] reads JSON Lines, plain lines, CSV and TSV, the CNTK Text Format,
// NumPy arrays, WebDataset tar shards and folders of class folders, plain or
// compressed, in bounded memory. Parquet and Arrow files need one more import,
// which spares other programs their libraries:
//
//	import _ "github.com/samplestore/samplestore/store/ingest/columnar"
//
// An import is all or nothing. Bad input gives an [*InputError], which names
// the file, the line and the field, and matches [store.ErrInvalid].
//
// A dataset's schema says how its records are laid out. [Fields], [Members] and
// [ParseCTF] take records apart, [AppendText] shows them, and [Export] writes them
// to files. [Read] reads files without storing them. [ImportArray] and [ExportArray]
// are for arrays.
package ingest
