package main

import (
	"cmp"
	"strings"

	"github.com/mattn/go-runewidth"
)

// A bar is a line of a histogram.
type bar struct {
	label string
	count int
}

// drawBars prints a titled histogram that fits the terminal. Any count above 0 shows.
func (a *app) drawBars(title string, bars []bar) error {
	const longestBar = 50
	width := cmp.Or(a.out.width, 80)
	most, labelWidth := 1, 0
	for i, b := range bars {
		bars[i].label = runewidth.Truncate(escape(b.label, ""), width/2, "…")
		most, labelWidth = max(most, b.count), max(labelWidth, runewidth.StringWidth(bars[i].label))
	}
	countWidth := len(number(most))
	room := min(max(width-labelWidth-countWidth-7, 1), longestBar)
	err := a.printf("\n%s", title)
	for _, b := range bars {
		eighths := (8*room*b.count + most - 1) / most
		drawn := strings.Repeat("█", eighths/8) + []string{"", "▏", "▎", "▍", "▌", "▋", "▊", "▉"}[eighths%8]
		err = a.printf("  %s  %*s%s", runewidth.FillRight(b.label, labelWidth), countWidth, number(b.count), strings.TrimRight("  "+drawn, " "))
	}
	return err
}
