package evidence_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/agentrun/agentrun/internal/batch/evidence"
)

const fieldSchema = `{"properties":{"kind":{"enum":["paid","open"]},"sum":{"x-derived":true},"unit":{"enum":["EUR","USD"]}}}`

// outcome checks an answer of one field, and says what becomes of it.
func outcome(text, quote, field, value string) string {
	answer := evidence.Answer{Output: fmt.Appendf(nil, `{%q:%s}`, field, value), Quotes: map[string]string{"/" + field: cmp.Or(quote, text)}}
	found, _ := evidence.Checker{Schema: []byte(fieldSchema), Sources: []evidence.Source{{Text: text}}}.Check(answer)
	entry := found.Evidence["/"+field]
	switch {
	case entry.Missing():
		return "no quote"
	case found.Faults == "" && entry.Doubt != "":
		return "review"
	}
	return string(entry.Check)
}

func TestValuesFollowHoweverTheyAreWritten(t *testing.T) {
	for value, texts := range map[string][]string{
		"1284.5":                      {"Total 1,284.50 EUR", "1.284,50 €", "1 284,50", "1\u00a0284,50", "CHF 1'284.50", "١٬٢٨٤٫٥٠", "１，２８４．５０円", "EUR1284.5", "$1,284^50", "Sand,2,1284.50", "Total....1284.50", "Total . . .1284.50", "1284€50", "1 284:50 kr"},
		"-40":                         {"Credit -40.00", "−40,00 €", "-€40", "EUR -40", "40,00-", "(40.00)", "40.00 CR", "△40"},
		"40":                          {"40,- €", "10-40", "INV-40", "forty days", "四十", "~~50~~40"},
		"12":                          {"EUR12", "12kg", "12Hz", "12Kč", "No.12", "12x500ml", "12m2", "数量12個", "Total12", "10%-12%", "twelve-month", "Milk 12.00A", "VAT12%", "12UNITS", "Total:- 12.00"},
		"2":                           {"page 1/2", "第1/2页", "Rating: 2/5", "1/2/2026", "two (2) days"},
		"500":                         {"Five Hundred Dollars ($500.00)", "Tea - 500.00", "$400.00-$500.00", "500/80"},
		`"12"`:                        {"EUR12", "第12号", "card XXXX12", "04.12.2026"},
		`"5%"`:                        {"VAT 5 %", "5.00%", "5 percent", "VAT (%): 5", "٥٪"},
		`"5 kg"`:                      {"5kg", "Weight (kg): 5"},
		`"€5.00"`:                     {"5,00 Euro", "Net 5.00 Total 6.00 EUR"},
		`"2025-12-15"`:                {"15-19 December 2025", "Dec 15 - Jan 14, 2026", "15.12.-31.12.2025", "December 1 to 15, 2025", "15. prosince 2025"},
		"128450":                      {"₹1,28,450", "12.845万", "12万8千450円", "12만 8,450원", "¥128,450-"},
		"0.5":                         {"1/2 tablet", "½", "50%", ".5"},
		"1200000":                     {"1.2 million", "1,2 Mio.", "1百20万"},
		`"1284.50"`:                   {"1.284,50"},
		`"2026-03-04"`:                {"04.03.2026", "3/4/26", "March 4th, 2026", "4. März 2026", "4 de marzo de 2026", "4 марта 2026 г.", "2026年3月4日", "2026년 3월 4일", "令和8年3月4日", "4 มีนาคม 2569", "04-MAR-26", "20260304", "2026-03-04T10:00"},
		`"14:30"`:                     {"2:30 pm", "14h30"},
		`"030 1234567"`:               {"Tel. (030) 123-4567"},
		`"Main St 12, 10115 Berlin"`:  {"- Main St. 12\n10115 Berlin -"},
		`"ann@shop.example"`:          {"Ann <ann@shop.example>"},
		`"2026-03-04T10:15:00+01:00"`: {"4 Mar 2026 10:15:00 +0100", "4.3.2026, 10:15-11:00"},
		`"EUR"`:                       {"12 €", "12 euros", "TOP UP 12 €"},
		`"DE89370400"`:                {"IBAN DE89 3704 00"},
		`"Sand & Söhne, Leeds"`:       {"SAND & SÖHNE\nLeeds", "<to>Sand &amp; S&#246;hne</to><in>Leeds</in>"},
	} {
		for _, text := range texts {
			if got := outcome(text, "", "v", value); got != "follows" {
				t.Errorf("%s from %q: %s", value, text, got)
			}
		}
	}
}

func TestValuesThatDoNotFollow(t *testing.T) {
	const invoice = "Invoice QK-7731 of 2026-03-04 is open\nTotal 1,284.50 EUR\nCredit -40.00\nFee ~~500~~450, code 01234, Müller"
	for _, c := range []struct{ text, quote, field, value, want string }{
		{invoice, "1,284.50", "v", "1824.5", "contradicts"},
		{invoice, "1,284.50", "v", "284.5", "contradicts"},
		{invoice, "284.50", "v", "284.5", "no quote"},
		{invoice, "Total 1,284", "v", "1284", "no quote"},
		{invoice, "40.00", "v", "40", "no quote"},
		{invoice, "-40.00", "v", "40", "contradicts"},
		{invoice, "-40.00", "v", `"40.00"`, "contradicts"},
		{invoice, "e", "v", "9999", "no quote"},
		{invoice, "e", "kind", `"paid"`, "no quote"},
		{invoice, "450", "v", "-450", "review"},
		{invoice, "500", "v", "500", "review"},
		{invoice, "500450", "v", "500450", "contradicts"},
		{invoice, "01234", "v", `"1234"`, "contradicts"},
		{invoice, "QK-7731", "v", `"QK-7732"`, "contradicts"},
		{invoice, "2026-03-04", "v", `"2026-04-03"`, "contradicts"},
		{invoice, "Müller", "v", `"Müler"`, "review"},
		{invoice, "1,284.50 EUR", "unit", `"USD"`, "contradicts"},
		{invoice, "is open", "kind", `"paid"`, "contradicts"},
		{invoice, "Credit", "kind", `"paid"`, "derived"},
		{invoice, "Total 1,284.50", "sum", "1244.5", "derived"},
		{"Total 1 284,50", "284,50", "v", "284.5", "review"},
		{"3 1/2 cups", "", "v", "3", "review"},
		{"2.5 million", "", "v", "2.5", "review"},
		{"2.5 m of cable", "", "v", "2.5", "follows"},
		{"ann@shop.example.org", "", "v", `"ann@shop.example"`, "review"},
		{"mary.ann@shop.example", "ann@shop.example", "v", `"ann@shop.example"`, "review"},
		{"Write to ann@shop.example. Thanks", "", "v", `"ann@shop.example"`, "follows"},
		{"INV-2026-17", "", "v", `"INV-2026"`, "review"},
		{"see INV-2026.pdf", "", "v", `"INV-2026"`, "follows"},
		{"~~" + strings.Repeat("Whereas, ", 20) + "the fee is 500 a day.~~", "fee is 500", "v", "500", "review"},
		{"~~" + strings.Repeat("Whereas, ", 20) + "~~ the fee is 450 ~~net~~", "fee is 450", "v", "450", "follows"},
		{"~~500 ~ net~~", "500", "v", "500", "review"},
		{"one and a half", "", "v", "1.5", "review"},
		{"$1.2M", "", "v", `"$1.2M"`, "follows"},
		{"~~It may be ended.~~ It stands.", "may be ended", "v", "true", "review"},
		{"Fee ~~500~~450", "Fee 500", "sum", "500", "review"},
		{"Fee ~~500~~450", "", "sum", "900", "derived"},
		{"Net (40.00)", "40.00", "v", "40", "review"},
		{"12万3000円", "3000円", "v", "3000", "review"},
		{"3 1/2 cups", "", "v", "2", "review"},
		{"1.5 × 10^3", "", "v", "1.5", "review"},
		{"at -5 °C", "", "v", `"5 °C"`, "review"},
		{"at 5 °C", "", "v", `"-5 °C"`, "review"},
		{"Group A-, 5 ml", "", "v", `"A+"`, "review"},
		{"Level <5 mg", "5 mg", "v", `"5 mg"`, "review"},
		{"1/2 inch", "", "v", `"12 inch"`, "review"},
		{"INV-2026-17", "", "v", `"INV-202-617"`, "review"},
		{"The bill is not paid", "", "kind", `"paid"`, "review"},
		{"A non-refundable fee", "refundable", "v", `"refundable"`, "review"},
		{"The bill is not paid", "", "v", `"not paid"`, "follows"},
		{"Ann Lee - Sales", "", "v", `"Ann Lee"`, "follows"},
		{"<count>5</count>", "", "v", "5", "follows"},
		{"> 5 boxes, please", "", "v", "5", "follows"},
		{"Lead <5 mg/l", "", "v", `"<5"`, "follows"},
		{"Ready or not, Ann Lee", "", "v", `"Ann Lee"`, "follows"},
		{"Flat A12B", "", "v", `"A12"`, "review"},
		{"DE89 3704 0044 0532 0130 00", "", "v", `"DE893704004405320130"`, "review"},
		{"ann_lee@shop.example", "", "v", `"ann.lee@shop.example"`, "review"},
		{"$40.00", "", "v", `"€40.00"`, "contradicts"},
		{"CA$40.00", "", "v", `"USD"`, "review"},
		{"at 3:30 PM", "3:30", "v", `"03:30:00"`, "contradicts"},
		{"4 Mar 2026 10:15:00 +0100", "", "v", `"2026-03-04T10:15:00Z"`, "review"},
		{"Total....12", "", "v", "0.12", "contradicts"},
		{"$49^99", "", "v", "49", "review"},
		{"1.5e3 cells", "", "v", "1.5", "review"},
		{"4 March 2025, © 2026", "4 March", "v", `"2026-03-04"`, "contradicts"},
		{"Price ($)\nTea 5", "5", "v", `"$5"`, "follows"},
		{"boxes 3 1/2/2026", "", "v", "3", "follows"},
		{"1,284 boxes at 2.50 each", "1,284", "v", "1.284", "review"},
		{"03/04/2026 and 25/04/2026", "03/04/2026", "v", `"2026-03-04"`, "review"},
		{"<a>Total</a><b2>1&#160;284,50</b2>", "Total 1 284,50", "v", "1284.5", "follows"},
	} {
		if got := outcome(c.text, c.quote, c.field, c.value); got != c.want {
			t.Errorf("%s quoting %q: %s, want %s", c.value, c.quote, got, c.want)
		}
	}
}

func TestAPieceOrAnotherUnitIsNeverOK(t *testing.T) {
	for value, texts := range map[string][]string{
		"12":           {"A12B", "Hauptstr. 12a", "12AB34", "7ab12cd", "$12M", "12k", "1:12", "12²", "12/16 inch", "twelve dozen"},
		"2":            {"1/2", "take 1/2 tablet", "2/3", "H2O", "1 / 2", "rate 1/2 %", "10^2", "two and a half"},
		"0.5":          {"2½", "3 1/2", "two and a half"},
		"40":           {"Total ($40.00)", "Rabatt   - 40,00 €", "40.00 €-", "-R$ 40,00", "Balance-40.00", "minus 40", "minus forty"},
		`"12"`:         {"A12B", "1²", "½"},
		"5":            {"<5", "Lead < 5 mg/l", "≥5", "count >5"},
		`"5 MW"`:       {"5 mW"},
		`"5 mW"`:       {"5 MW"},
		`"Ann Lee"`:    {"Ann Lee-Smith", "Mary-Ann Lee"},
		`"5%"`:         {"5", "5 items at 20%", "5‰"},
		`"VAT 5%"`:     {"VAT 5"},
		`"5°"`:         {"5"},
		`"$5"`:         {"5"},
		`"5 kg"`:       {"5", "5 g and 3 kg"},
		`"5.00 EUR"`:   {"5.00 USD (4.60 EUR)"},
		`"12:15"`:      {"12:15 AM"},
		`"$40.00"`:     {"($40.00)"},
		`"10:30"`:      {"10:30 pm"},
		`"22:30"`:      {"10:30 am - 2 pm"},
		`"2026-01-05"`: {"03/24/2026 - 01/05/2027", "1 item, 5 boxes, 2026 units", "5 March - 4 January 2026"},
	} {
		for _, text := range texts {
			if got := outcome(text, "", "v", value); got == "follows" {
				t.Errorf("%s follows from %q", value, text)
			}
		}
	}
}

func TestAWordThatALineCrossesIsInDoubt(t *testing.T) {
	answer := evidence.Answer{Output: []byte(`[500,450]`), Quotes: map[string]string{"/0": "Fee 500", "/1": "500 450"}}
	found, _ := evidence.Checker{Sources: []evidence.Source{{Text: "Fee 500 450", Crossed: []string{"500"}}}}.Check(answer)
	if !strings.Contains(found.Evidence["/0"].Doubt, "struck out") || found.Evidence["/1"].Check != evidence.Follows {
		t.Errorf("got %+v", found.Evidence)
	}
}

func FuzzValues(f *testing.F) {
	f.Add("EUR -1 284,50- on 4 March 2026, one half", "-1 284,50")
	f.Fuzz(func(t *testing.T, text, value string) {
		quoted, _ := json.Marshal(value)
		if strings.TrimSpace(value) != "" && outcome(text, "", "v", string(quoted)) == "" {
			t.Error("the value has no check")
		}
	})
}
