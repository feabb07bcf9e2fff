package main

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	"github.com/mattn/go-runewidth"
	"golang.org/x/term"
)

// output is standard output, buffered. Its first error stays, and run reports it, so only a loop
// needs to check a write. Writes fail after Ctrl-C. Whatever goes to a terminal is escaped.
type output struct {
	*bufio.Writer
	sink *interruptibleWriter
	// width is the terminal's, in columns, and 0 for a file or pipe.
	width  int
	toFile bool // a regular one
}

func newOutput(ctx context.Context, w io.Writer) *output {
	width, toFile := terminalWidth(w), false
	if file, ok := w.(*os.File); ok {
		info, err := file.Stat()
		toFile = err == nil && info.Mode().IsRegular()
	}
	if width > 0 {
		w = &escaper{w: w}
	}
	sink := &interruptibleWriter{ctx, w}
	return &output{bufio.NewWriterSize(sink, 64<<10), sink, width, toFile}
}

// finish flushes the output of work that is done, which a late Ctrl-C must not report as undone.
func (o *output) finish() error {
	o.sink.ctx = context.WithoutCancel(o.sink.ctx)
	return o.Flush()
}

func (o *output) isTerminal() bool { return o.width > 0 }

// terminalWidth returns 0 unless stream is a terminal. Tests replace it.
var terminalWidth = func(stream any) int {
	file, ok := stream.(*os.File)
	if !ok || !term.IsTerminal(int(file.Fd())) {
		return 0
	}
	if width, _, err := term.GetSize(int(file.Fd())); err == nil && width > 0 {
		return width
	}
	return 80
}

type interruptibleWriter struct {
	ctx context.Context
	w   io.Writer
}

func (i *interruptibleWriter) Write(p []byte) (int, error) {
	if err := i.ctx.Err(); err != nil {
		return 0, err
	}
	return i.w.Write(p)
}

// An escaper keeps text from commanding a terminal.
type escaper struct {
	w       io.Writer
	partial []byte // the start of a character that the next write completes
}

func (e *escaper) Write(p []byte) (int, error) {
	text := append(e.partial, p...)
	whole := len(text)
	for i := max(0, whole-utf8.UTFMax+1); i < whole; i++ {
		if !utf8.FullRune(text[i:]) {
			whole = i
		}
	}
	e.partial = text[whole:]
	_, err := io.WriteString(e.w, escape(string(text[:whole]), "\n\t"))
	return len(p), err
}

// escape spells out bytes that are not UTF-8, and control characters other than those to keep. JSON stays JSON.
func escape(text, keep string) string {
	var b strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		switch {
		case r == utf8.RuneError && size == 1:
			fmt.Fprintf(&b, `\x%02x`, text[0])
		case unicode.In(r, unicode.Cc, unicode.Bidi_Control) && !strings.ContainsRune(keep, r):
			fmt.Fprintf(&b, `\u%04x`, r)
		default:
			b.WriteString(text[:size])
		}
		text = text[size:]
	}
	return b.String()
}

// printJSON prints a value as one line.
func (a *app) printJSON(value any) error {
	encoder := json.NewEncoder(a.out)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// printf prints one line of text.
func (a *app) printf(format string, args ...any) error {
	_, err := fmt.Fprintf(a.out, format+"\n", args...)
	return err
}

// result prints the value under --json, and otherwise the line of text.
func (a *app) result(value any, format string, args ...any) error {
	if a.json {
		return a.printJSON(value)
	}
	return a.printf(format, args...)
}

// notef prints a line on standard error.
func (a *app) notef(format string, args ...any) {
	fmt.Fprintln(a.stderr, escape(fmt.Sprintf(format, args...), "\n\t"))
}

// table prints rows in aligned columns. A cell may hold any text.
func (a *app) table(rows [][]string) error {
	var widths []int
	for _, row := range rows {
		for i := range row {
			if i == len(widths) {
				widths = append(widths, 0)
			}
			row[i] = escape(row[i], "")
			widths[i] = max(widths[i], runewidth.StringWidth(row[i]))
		}
	}
	for _, row := range rows {
		for i := range row {
			row[i] = runewidth.FillRight(row[i], widths[i])
		}
		if err := a.printf("%s", strings.TrimRight(strings.Join(row, "  "), " ")); err != nil {
			return err
		}
	}
	return nil
}

// number spells 1234 as "1,234".
func number(n int) string { return humanize.Comma(int64(n)) }

// byteSize spells 1536 as "1.5 KiB".
func byteSize(n int) string { return humanize.IBytes(uint64(n)) }

// counted spells "1 class" and "1,234 classes".
func counted(n int, noun string) string {
	switch {
	case n == 1:
	case strings.HasSuffix(noun, "s"), strings.HasSuffix(noun, "ch"):
		noun += "es"
	default:
		noun += "s"
	}
	return number(n) + " " + noun
}

// parseIndex reads an argument that counts from 0, such as a slot.
func parseIndex(what, arg string) (int, error) {
	n, err := strconv.Atoi(arg)
	if err != nil || n < 0 {
		return 0, usagef("%s %q is not a whole number from 0", what, arg)
	}
	return n, nil
}
