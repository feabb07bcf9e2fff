package blocks

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/migrations"
)

// A lease is what a reader has in place of a lock. Once it lapses, a writer may reuse the
// reader's blocks. Reading goes on, since the checks tell whether they are still there.
type lease interface {
	lapsed() bool
	end()
}

// whileConnected is a live writer's pin.
type whileConnected struct{ conn net.Conn }

// lapsed writes no bytes, which fails only if the other side has hung up.
func (l whileConnected) lapsed() bool {
	_, err := l.conn.Write(nil)
	return err != nil
}

func (l whileConnected) end() { _ = l.conn.Close() }

// untilWritten lasts until a writer has committed. Its first transaction reuses no page that was in use.
type untilWritten struct {
	file *os.File
	txid uint64
}

func (l untilWritten) lapsed() bool {
	m, _ := readMeta(l.file)
	return m.txid > l.txid
}

func (untilWritten) end() {}

// Steady reports whether a block that has passed its check will stay as it is.
func (f *File) Steady() bool { return f.lease == nil }

// explain turns a failed check into ErrChanged, if a writer may be the cause.
func (f *File) explain(err error) error {
	if err != nil && f.lease != nil && errors.Is(err, errs.ErrCorrupt) && f.lease.lapsed() {
		return errs.ErrChanged
	}
	return err
}

// askWriter gets the saved state from the process that is writing a file.
func askWriter(file *os.File, deadline time.Time) (*survey, lease, error) {
	// Even the last try has time for an answer.
	wait := max(time.Until(deadline), 50*time.Millisecond)
	path, err := socketPath(file)
	var conn net.Conn
	if err == nil {
		conn, err = net.DialTimeout("unix", path, wait)
	}
	if err != nil {
		return nil, nil, errors.New("that process serves no readers to this user on this machine")
	}
	s, err := receiveSurvey(conn, file, wait)
	if err != nil {
		_ = conn.Close()
		return nil, nil, fmt.Errorf("that process gives no usable answer: %w", err)
	}
	return s, whileConnected{conn}, nil
}

func receiveSurvey(conn net.Conn, file *os.File, wait time.Duration) (*survey, error) {
	r := bufio.NewReaderSize(conn, 64<<10)
	var b [addressSize]byte
	_ = conn.SetReadDeadline(time.Now().Add(wait))
	if _, err := io.ReadFull(r, b[:4]); err != nil {
		return nil, err
	}
	s := &survey{version: int(le.Uint32(b[:]))}
	if s.version > migrations.Newest {
		return nil, fmt.Errorf("it writes format %d, and this release reads up to %d: %w", s.version, migrations.Newest, errs.ErrVersion)
	}
	_ = conn.SetReadDeadline(time.Now().Add(sendTimeout))
	if _, err := io.ReadFull(r, b[:refSize+4]); err != nil {
		return nil, err
	}
	s.root = parseRef(b[:])
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	pages := uint64(info.Size()) / pageSize
	for range le.Uint32(b[refSize:]) {
		if _, err := io.ReadFull(r, b[:]); err != nil {
			return nil, err
		}
		// A block past the end of a file that was cut short is missing.
		a := address{parseRef(b[:]), le.Uint64(b[refSize:]), le.Uint64(b[refSize+8:])}
		if a.page < pages && a.page+a.pages() <= pages {
			s.addresses = append(s.addresses, a)
		}
	}
	return s, nil
}
