package index

import (
	"math/bits"
	"sort"
)

// Places maps a row to the group (a block, a chunk) that holds it, and its place there.
type Places struct {
	firsts []int    // of each group, and the number of rows
	guide  []uint32 // the group of row i<<shift
	shift  uint
}

// NewPlaces indexes consecutive groups of these sizes, none of them empty.
func NewPlaces(sizes []uint32) Places {
	p := Places{firsts: make([]int, len(sizes)+1)}
	for i, n := range sizes {
		p.firsts[i+1] = p.firsts[i] + int(n)
	}
	if len(sizes) == 0 {
		return p
	}
	// A cell is no longer than the mean group, so most hold at most one boundary.
	p.shift = uint(bits.Len(uint(p.Rows()/len(sizes))) - 1)
	p.guide = make([]uint32, (p.Rows()-1)>>p.shift+1)
	group := 0
	for i := range p.guide {
		for p.firsts[group+1] <= i<<p.shift {
			group++
		}
		p.guide[i] = uint32(group)
	}
	return p
}

// Rows is the number of rows in all groups.
func (p *Places) Rows() int { return p.firsts[len(p.firsts)-1] }

// First returns a group's first row. For the number of groups it returns Rows.
func (p *Places) First(group int) int { return p.firsts[group] }

// Find locates a row in [0, Rows).
func (p *Places) Find(row int) (group, place int) {
	group = int(p.guide[row>>(p.shift&63)])
	group += int(uint(p.firsts[group+1]-1-row) >> 63) // one step without a branch
	if p.firsts[group+1] <= row {
		group = sort.SearchInts(p.firsts, row+1) - 1
	}
	return group, row - p.firsts[group]
}
