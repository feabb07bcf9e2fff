package ingest

import (
	"errors"
	"fmt"
	"strings"

	"github.com/samplestore/samplestore/store"
)

// An InputError says what is wrong with the input, and where.
// It matches [store.ErrInvalid].
type InputError struct {
	File   string // "" for a fault in the options
	Line   int    // from 1; 0 in a file without lines
	Record int    // from 1, in a file without lines; else 0
	Field  string // "" unless one field is at fault
	Err    error
}

func (e *InputError) Error() string {
	var place []string
	if e.File != "" {
		place = append(place, e.File)
	}
	if e.Line > 0 {
		place = append(place, fmt.Sprintf("line %d", e.Line))
	}
	if e.Record > 0 {
		place = append(place, fmt.Sprintf("record %d", e.Record))
	}
	if e.Field != "" {
		place = append(place, "field "+quote(e.Field))
	}
	if len(place) == 0 {
		return e.Err.Error()
	}
	return strings.Join(place, ", ") + ": " + e.Err.Error()
}

func (e *InputError) Unwrap() []error { return []error{e.Err, store.ErrInvalid} }

func invalidf(format string, args ...any) error {
	return &InputError{Err: fmt.Errorf(format, args...)}
}

// amend lets set fill in the place of an [InputError]. Other errors pass through.
func amend(err error, set func(*InputError)) error {
	if bad, ok := errors.AsType[*InputError](err); ok && bad.File == "" {
		set(bad)
	}
	return err
}

func inFile(err error, name string) error {
	return amend(err, func(e *InputError) { e.File = name })
}

// afterLines moves an error down by the given number of lines.
// An error with no line yet is thus put on that line.
func afterLines(err error, lines int) error {
	return amend(err, func(e *InputError) { e.Line += lines })
}

func inRecord(err error, record int) error {
	return amend(err, func(e *InputError) { e.Record = record })
}

func inField(err error, field string) error {
	return amend(err, func(e *InputError) { e.Field = field })
}

// hint adds advice to the message of bad input.
func hint(err error, advice string) error {
	return amend(err, func(e *InputError) { e.Err = fmt.Errorf("%w (%s)", e.Err, advice) })
}

// quote shows users' text in a message, escaped and kept short.
func quote[S ~string | ~[]byte](text S) string {
	const most = 60
	if len(text) > most {
		return fmt.Sprintf("%q...", text[:most])
	}
	return fmt.Sprintf("%q", text)
}

// list shows names in a message.
func list[S ~string](names []S) string {
	const most = 40
	shown := make([]string, 0, most+1)
	for _, name := range names[:min(len(names), most)] {
		shown = append(shown, quote(name))
	}
	if len(names) > most {
		shown = append(shown, fmt.Sprintf("and %d more", len(names)-most))
	}
	return strings.Join(shown, ", ")
}

func missingField(field string, present []string) error {
	if len(present) == 0 {
		return inField(invalidf("no such field; the record has none"), field)
	}
	return inField(invalidf("no such field; the fields are %s", list(present)), field)
}

func tooLarge(limit int) error {
	return invalidf("the record is over the limit of %d MiB", limit>>20)
}

// count returns "1 row" or "2 rows".
func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
