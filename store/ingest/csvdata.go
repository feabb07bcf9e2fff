package ingest

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// This file tells a header from a first row of data.

func isNumber(cell string) bool {
	_, err := strconv.ParseFloat(strings.TrimSpace(cell), 64)
	return err == nil && strings.ContainsAny(cell, "0123456789")
}

// looksLikeHeader reports whether first has no numbers, and a word where second has one.
func looksLikeHeader(first, second []string) bool {
	return len(first) == len(second) && !slices.ContainsFunc(first, isNumber) && !slices.Contains(first, "") &&
		slices.ContainsFunc(second, isNumber)
}

// looksLikeData reports whether first has numbers wherever second does.
// A header that numbers its columns does not count.
func looksLikeData(first, second []string) bool {
	var numbers []string
	for i := range min(len(first), len(second)) {
		if isNumber(first[i]) {
			numbers = append(numbers, first[i])
		} else if isNumber(second[i]) {
			return false
		}
	}
	counts := len(numbers) > 2 || len(numbers) == 2 && len(first) == 2
	for i, number := range numbers {
		counts = counts && number == strconv.Itoa(i)
	}
	return len(numbers) > 0 && !counts
}

// recursBelow reports whether a cell of first comes again in its own column, as a class does and
// a name does not. A repeat of the whole row is the header again, and numbers may be names.
func recursBelow(first []string, below []previewRow) bool {
	return slices.ContainsFunc(below, func(row previewRow) bool {
		recurs, differs := false, false
		for i := range min(len(first), len(row.cells)) {
			if !sameName(row.cells[i], first[i]) {
				differs = true
			} else if row.cells[i] == first[i] && strings.TrimSpace(first[i]) != "" && !isNumber(first[i]) {
				recurs = true
			}
		}
		return recurs && differs
	})
}

// valueKinds are what cells hold and names do not: a sentence, a file's name, an address, a date, a code.
var valueKinds = sync.OnceValue(func() []*regexp.Regexp {
	return []*regexp.Regexp{
		regexp.MustCompile(`^(?:\S+\s+){4}\S|\S\s+\S+[.?!]$|\p{Han}.{9}|[。？！]`),
		regexp.MustCompile(`(?i)\.(?:jpe?g|png|gif|bmp|tiff?|webp|wav|flac|mp[34]|ogg|txt|json|npy|pdf)$|://|\w@\w+\.\w`),
		regexp.MustCompile(`^\S*\d{3}\S*$|^\d+[-/.:]\d+[-/.:]\d`),
	}
})

// resemblesBelow reports whether a cell of first is a kind of value that most of its column is too,
// while no column of numbers has a word at its head.
func resemblesBelow(first []string, below []previewRow) bool {
	const enoughRows, enoughCell = 50, 200
	below = below[:min(len(below), enoughRows)]
	most := func(column int, is func(string) bool) bool {
		n := 0
		for _, row := range below {
			if column < len(row.cells) && is(row.cells[column]) {
				n++
			}
		}
		return 2*n > len(below)
	}
	resembles := false
	for i, cell := range first {
		if isNumber(cell) {
			continue
		}
		if most(i, isNumber) {
			return false
		}
		for _, kind := range valueKinds() {
			is := func(cell string) bool { return kind.MatchString(strings.TrimSpace(cell[:min(len(cell), enoughCell)])) }
			resembles = resembles || is(cell) && most(i, is)
		}
	}
	return resembles
}
