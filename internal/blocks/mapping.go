package blocks

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"

	"github.com/edsrzf/mmap-go"
)

// regionAlign lets the kernel use huge pages, and suits every platform's mapping granularity.
const regionAlign = 2 << 20

// A mapping maps a file in regions that stay where they are until close,
// so that growing the file never moves bytes under a reader.
type mapping struct {
	file    *os.File
	regions []region
	end     int // of the furthest region
}

type region struct {
	offset int
	data   mmap.MMap
}

func (m *mapping) mapFile() error {
	info, err := m.file.Stat()
	if err != nil {
		return err
	}
	return m.add(0, int(info.Size()))
}

// bytes returns the mapped bytes of a block.
func (m *mapping) bytes(a address) ([]byte, error) {
	from, to := a.offset(), a.offset()+int(a.ref.Size)
	for _, r := range slices.Backward(m.regions) {
		if from >= r.offset && to <= r.offset+len(r.data) {
			return r.data[from-r.offset : to-r.offset : to-r.offset], nil
		}
	}
	if to > m.end {
		to += min(to, 1<<30) // room to grow
	}
	if err := m.add(from&^(regionAlign-1), to); err != nil {
		return nil, err
	}
	return m.bytes(a)
}

func (m *mapping) add(from, to int) error {
	to = (to + regionAlign - 1) &^ (regionAlign - 1)
	if runtime.GOOS == "windows" { // it cannot map past the end of a file
		info, err := m.file.Stat()
		if err != nil {
			return err
		}
		to = min(to, int(info.Size()))
	}
	data, err := mmap.MapRegion(m.file, to-from, mmap.RDONLY, 0, int64(from))
	if err != nil {
		return fmt.Errorf("mapping %d bytes of the store: %w", to-from, err)
	}
	adviseRandom(data)
	m.regions = append(m.regions, region{from, data})
	m.end = max(m.end, to)
	return nil
}

func (m *mapping) close() (err error) {
	for _, r := range m.regions {
		err = errors.Join(err, r.data.Unmap())
	}
	m.regions = nil
	return err
}
