package ingest

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/samplestore/samplestore/codec"
	"github.com/samplestore/samplestore/store"
)

const (
	npyMagic     = "\x93NUMPY"
	maxNPYHeader = 1 << 20
	maxNPYAxes   = 64 // as in NumPy
)

// An npyHeader describes the array in a .npy file.
type npyHeader struct {
	dtype              dtype
	bigEndian, fortran bool
	shape              []int
}

var (
	npyDescr   = regexp.MustCompile(`['"]descr['"]\s*:\s*['"]([<>|=]?)([a-zA-Z])(\d{0,8})(\[\w+\])?['"]`)
	npyFortran = regexp.MustCompile(`['"]fortran_order['"]\s*:\s*(True|False)`)
	npyShape   = regexp.MustCompile(`['"]shape['"]\s*:\s*\(([\d\sL,]*)\)`)
)

// readNPYHeader reads versions 1 to 3 of the format, and returns the header's size too.
func readNPYHeader(source io.Reader) (h npyHeader, size int, err error) {
	start := make([]byte, len(npyMagic)+2)
	if _, err := io.ReadFull(source, start); err != nil || !bytes.HasPrefix(start, []byte(npyMagic)) {
		return h, 0, invalidf("not a .npy file")
	}
	version := start[len(npyMagic)]
	if version < 1 || version > 3 {
		return h, 0, invalidf("version %d of the .npy format is not known", version)
	}
	length := make([]byte, 2*min(version, 2))
	if _, err := io.ReadFull(source, length); err != nil {
		return h, 0, damaged(".npy header", err)
	}
	if word(length) > maxNPYHeader {
		return h, 0, invalidf("the .npy header is over the limit of %d bytes", maxNPYHeader)
	}
	text := make([]byte, word(length))
	if _, err := io.ReadFull(source, text); err != nil {
		return h, 0, damaged(".npy header", err)
	}
	return h, len(start) + len(length) + len(text), h.parse(string(text))
}

func (h *npyHeader) parse(text string) error {
	descr, fortran, shape := npyDescr.FindStringSubmatch(text), npyFortran.FindStringSubmatch(text), npyShape.FindStringSubmatch(text)
	if fortran == nil || shape == nil {
		return invalidf("the .npy header is damaged: %s", quote(text))
	}
	if descr == nil {
		return invalidf("an array with named fields is not read; save each field as an array of its own")
	}
	h.bigEndian, h.fortran = descr[1] == ">", fortran[1] == "True"
	size, _ := strconv.Atoi(descr[3])
	switch kind := descr[2][0]; kind {
	case 'O':
		return invalidf("an array of Python objects is pickled, and is not read; save numbers or strings, " +
			"or lists of different lengths as JSON Lines")
	case 'S':
		h.dtype = dtype{Kind: kind, Size: size}
	case 'U':
		h.dtype = dtype{Kind: kind, Size: 4 * size}
	default:
		h.dtype = dtype(codec.ElementOf(kind, size))
	}
	if h.dtype.Size == 0 {
		return invalidf("arrays of type %q are not read; convert to numbers or strings", strings.Join(descr[2:], ""))
	}
	for _, axis := range strings.FieldsFunc(shape[1], func(r rune) bool { return r < '0' || r > '9' }) {
		n, err := strconv.Atoi(axis)
		if err != nil || len(h.shape) == maxNPYAxes {
			return invalidf("the shape %s is impossible", quote(shape[1]))
		}
		h.shape = append(h.shape, n)
	}
	if _, ok := byteSize(h.dtype.Size, h.shape); !ok {
		return invalidf("the shape %s is impossible", quote(shape[1]))
	}
	return nil
}

// appendNPYHeader appends the header of a little-endian array in C order.
func appendNPYHeader(dst []byte, t dtype, shape []int) []byte {
	order, size, axes := '<', t.Size, ""
	if t.Size == 1 {
		order = '|'
	}
	if t.Kind == 'U' {
		size /= 4
	}
	for _, n := range shape {
		axes += strconv.Itoa(n) + ", "
	}
	axes = strings.TrimSuffix(axes, " ")
	if len(shape) > 1 {
		axes = strings.TrimSuffix(axes, ",")
	}
	text := fmt.Sprintf("{'descr': '%c%c%d', 'fortran_order': False, 'shape': (%s), }", order, t.Kind, size, axes)
	text += strings.Repeat(" ", 63-(len(npyMagic)+4+len(text))%64) + "\n"
	return append(binary.LittleEndian.AppendUint16(append(dst, npyMagic+"\x01\x00"...), uint16(len(text))), text...)
}

// readNPY makes a record of each row. An array with no axes is one row.
func (r *reader) readNPY(in *input) error {
	h, headerSize, err := readNPYHeader(in)
	if err != nil {
		return err
	}
	rows, rowShape := 1, []int(nil)
	if len(h.shape) > 0 {
		rows, rowShape = h.shape[0], append(rowShape, h.shape[1:]...)
	}
	rowSize, ok := byteSize(h.dtype.Size, rowShape)
	schema := store.Schema{Format: layoutTensor, DType: h.dtype.Name, Shape: rowShape}
	switch isString := h.dtype.Name == ""; {
	case !ok || rowSize > store.MaxDataSize:
		return tooLarge(store.MaxDataSize)
	case rowSize == 0:
		return invalidf("the rows of an array of shape %v hold no values", h.shape)
	case isString && rowSize != h.dtype.Size:
		return invalidf("an array of strings must have one in each row, and its shape is %v", h.shape)
	case isString:
		schema = store.Schema{Format: layoutText}
	}
	if in.file != nil && in.size-int64(headerSize) < int64(rows*rowSize) {
		return invalidf("the array is cut short: shape %v needs %d bytes, and there are %d", h.shape, rows*rowSize, in.size-int64(headerSize))
	}
	if err := r.begin(schema); err != nil {
		return err
	}
	if h.fortran && len(rowShape) > 0 {
		return r.readFortran(in, h, int64(headerSize))
	}
	var buffer []byte
	for first, step := 0, max(1, blockSize/rowSize); first < rows; first += step {
		if buffer, err = appendFull(buffer[:0], in, min(step, rows-first)*rowSize); err != nil {
			return inRecord(damaged("array", err), first+len(buffer)/rowSize+1)
		}
		if err := r.addRows(h, buffer, rowSize, first); err != nil {
			return err
		}
	}
	if _, err := in.ReadByte(); err == nil {
		return errAfterArray()
	} else if !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}

func errAfterArray() error {
	return invalidf("more data follows the array; save each array to a file of its own")
}

// appendFull appends n bytes from source. It grows dst as they come, so that a
// header cannot claim memory for data that is not there.
func appendFull(dst []byte, source io.Reader, n int) ([]byte, error) {
	for end := len(dst) + n; len(dst) < end; {
		step := min(end-len(dst), max(16<<20, 3*len(dst), cap(dst)-len(dst)))
		dst = slices.Grow(dst, step)
		got, err := io.ReadFull(source, dst[len(dst):len(dst)+step])
		dst = dst[:len(dst)+got]
		if err != nil {
			return dst, err
		}
	}
	return dst, nil
}

// addRows adds the rows in data, which are in C order and follow the given number of rows.
func (r *reader) addRows(h npyHeader, data []byte, rowSize, first int) error {
	if h.bigEndian {
		width := map[byte]int{'c': h.dtype.Size / 2, 'U': 4, 'S': 1}[h.dtype.Kind]
		for value := range slices.Chunk(data, cmp.Or(width, h.dtype.Size)) {
			slices.Reverse(value)
		}
	}
	if array, ok := r.sink.(*arraySink); ok && h.dtype.Name != "" {
		r.report()
		return array.addRows(data, rowSize, first)
	}
	rec := &record{at: first}
	var text []byte
	for row := range slices.Chunk(data, rowSize) {
		switch rec.at++; h.dtype.Kind {
		case 'S':
			row = bytes.TrimRight(row, "\x00")
		case 'U':
			text = text[:0]
			for char := range slices.Chunk(row, 4) {
				text = utf8.AppendRune(text, rune(word(char)))
			}
			row = bytes.TrimRight(text, "\x00")
		}
		rec.Sequence = store.Sequence{Data: row}
		if err := r.add(rec); err != nil {
			return err
		}
	}
	return nil
}

// readFortran reads an array whose first axis varies fastest, a band of rows at a time.
func (r *reader) readFortran(in *input, h npyHeader, start int64) error {
	const bandSize = 64 << 20
	if in.file == nil {
		start = 0
	}
	if err := in.seekable(); err != nil {
		return err
	}
	rows, size := h.shape[0], h.dtype.Size
	rowSize, _ := byteSize(size, h.shape[1:])
	if extra := in.size - start - int64(rows*rowSize); extra > 0 {
		return errAfterArray()
	} else if extra < 0 {
		return damaged("array", io.ErrUnexpectedEOF)
	}
	step := max(1, min(rows, bandSize/rowSize))
	band, run := make([]byte, step*rowSize), make([]byte, step*size)
	for first := 0; first < rows; first += step {
		n := min(step, rows-first)
		for column := range rowSize / size {
			if _, err := in.file.ReadAt(run[:n*size], start+int64((column*rows+first)*size)); err != nil {
				return damaged("array", err)
			}
			place := 0 // of the column's value within a row in C order
			for rest, axis := column, 1; axis < len(h.shape); axis++ {
				place, rest = place*h.shape[axis]+rest%h.shape[axis], rest/h.shape[axis]
			}
			for i := range n {
				copy(band[i*rowSize+place*size:], run[i*size:(i+1)*size])
			}
		}
		r.advance(int64(n * rowSize))
		if err := r.addRows(h, band[:n*rowSize], rowSize, first); err != nil {
			return err
		}
	}
	return nil
}
