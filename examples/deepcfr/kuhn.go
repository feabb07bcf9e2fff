package main

import (
	"iter"
	"maps"
	"math"
)

// Kuhn poker has three cards. Each player antes a chip and gets one card. Then they
// take turns to pass (check or fold) or to bet (or call) one more chip.
const (
	cards   = "JQK"
	actions = "pb"
)

// A hand is a point in the game: the card of each player, and the actions so far.
type hand struct {
	cards   [2]int
	history string
}

var deals = []hand{{cards: [2]int{0, 1}}, {cards: [2]int{0, 2}}, {cards: [2]int{1, 0}}, {cards: [2]int{1, 2}}, {cards: [2]int{2, 0}}, {cards: [2]int{2, 1}}}

// turns are the histories after which someone is to act.
var turns = []string{"", "p", "b", "pb"}

func (h hand) player() int { return len(h.history) % 2 }

// view is all that the player to act knows, such as "Qpb".
func (h hand) view() string { return string(cards[h.cards[h.player()]]) + h.history }

func (h hand) after(action int) hand { return hand{h.cards, h.history + string(actions[action])} }

// payoff returns what a player wins, if the hand is over.
func (h hand) payoff(player int) (chips float64, over bool) {
	winner := 0
	if h.cards[1] > h.cards[0] {
		winner = 1
	}
	switch h.history {
	case "pp":
		chips = 1
	case "bb", "pbb":
		chips = 2
	case "bp", "pbp":
		chips, winner = 1, h.player() // the other has folded
	default:
		return 0, false
	}
	if player != winner {
		chips = -chips
	}
	return chips, true
}

// A strategy gives the probability of each action in each view.
type strategy map[string][2]float64

// views yields the six views in which a player acts.
func views(player int) iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, card := range cards {
			for _, history := range turns {
				if len(history)%2 == player && !yield(string(card)+history) {
					return
				}
			}
		}
	}
}

// value is what a player wins on average when both follow the strategy.
func (s strategy) value(player int) (chips float64) {
	for _, h := range deals {
		chips += s.valueFrom(h, player) / float64(len(deals))
	}
	return chips
}

func (s strategy) valueFrom(h hand, player int) float64 {
	chips, over := h.payoff(player)
	if !over {
		for action, p := range s[h.view()] {
			chips += p * s.valueFrom(h.after(action), player)
		}
	}
	return chips
}

// exploitability is what a best response wins from the strategy, averaged over the
// two seats. It is 0 at an equilibrium. A seat has just 64 pure strategies, so it tries them all.
func (s strategy) exploitability() (chips float64) {
	for player := range 2 {
		best, response := math.Inf(-1), maps.Clone(s)
		for choices := range 1 << 6 {
			for view := range views(player) {
				bet := float64(choices & 1)
				response[view], choices = [2]float64{1 - bet, bet}, choices>>1
			}
			best = max(best, response.value(player))
		}
		chips += best / 2
	}
	return chips
}
