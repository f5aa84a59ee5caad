package parse

import (
	"archive/zip"
	"bytes"
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/internal/batch/document"
)

// container reads a ZIP archive or a compound file, by what it holds.
func (r *reading) container(name string, data []byte) error {
	if bytes.HasPrefix(data, []byte(document.CompoundMark)) {
		return r.compound(name, data)
	}
	file, err := r.openOffice(data)
	if err != nil {
		return err
	}
	switch {
	case document.OpenArchive(data) != nil:
		return r.archive(file.Reader)
	case file.members("word/document*.xml") != nil:
		return r.word(file)
	case file.members("xl/workbook.xml") != nil:
		return r.workbook(file, data)
	case file.members("ppt/presentation.xml") != nil:
		return r.slides(file)
	}
	return r.addForeign(name, data, file.legacy())
}

// archive reads one that is inside another file. Any other gives an item for each of its members.
func (r *reading) archive(archive *zip.Reader) error {
	for name, member := range document.Members(archive) {
		data, err := document.ReadMember(member)
		if err != nil {
			return fmt.Errorf("%.100q: %w", name, err)
		}
		if err := r.attachment(name, data); err != nil {
			return err
		}
	}
	return nil
}

// officeFile is the archive of one.
type officeFile struct {
	*zip.Reader
	unseen map[string]bool // the members that only hidden slides or sheets show
}

// hide has [officeFile.members] leave out the drawings, charts and embedded files that only these hidden slides or sheets have.
func (f officeFile) hide(hidden, shown []string) {
	if len(hidden) == 0 {
		return
	}
	seen := f.objectsOf(shown)
	for name := range f.objectsOf(hidden) {
		f.unseen[name] = !seen[name]
	}
}

// objectsOf returns these members, and those that are drawn on them.
func (f officeFile) objectsOf(names []string) map[string]bool {
	found := map[string]bool{}
	for left := slices.Clone(names); len(left) > 0; left = left[1:] {
		if found[left[0]] {
			continue
		}
		found[left[0]] = true
		related, _ := f.relationsOf(left[0]) // whoever reads the member reports that
		for kind := range strings.FieldsSeq("drawing vmlDrawing chart diagramData image package oleObject") {
			left = append(left, related.targets(kind)...)
		}
	}
	return found
}

// openOffice checks the sizes that the members claim.
func (r *reading) openOffice(data []byte) (officeFile, error) {
	archive, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		return officeFile{}, damagedOffice(err)
	}
	for _, member := range archive.File {
		if err := r.unpacked(member.UncompressedSize64); err != nil {
			return officeFile{}, err
		}
	}
	return officeFile{archive, map[string]bool{}}, nil
}

func damagedOffice(err error) error {
	return fmt.Errorf("the Office file or archive is corrupt or cut short (%.200w); get it again, or save it anew", err)
}

// legacy returns the kind of an OpenDocument file, or "".
func (f officeFile) legacy() document.Legacy {
	mediaType, _ := f.read("mimetype")
	return document.OpenDocument(string(mediaType))
}

// members returns the names that match a pattern, in the archive's order, but for those that are hidden.
func (f officeFile) members(pattern string) (names []string) {
	for _, member := range f.File {
		if matches, _ := path.Match(pattern, member.Name); matches && !f.unseen[member.Name] {
			names = append(names, member.Name)
		}
	}
	return names
}

// read returns nothing for a member that is missing.
func (f officeFile) read(name string) ([]byte, error) {
	at := slices.IndexFunc(f.File, func(member *zip.File) bool { return strings.EqualFold(member.Name, name) })
	if at < 0 {
		return nil, nil
	}
	return document.ReadMember(f.File[at])
}

func (f officeFile) xml(name string) (*element, error) {
	data, err := f.read(name)
	if err != nil {
		return nil, err
	}
	return parseXML(data)
}

// relation is what a member refers to: another member, by its name, or an address.
type relation struct{ id, kind, target string }

type relations []relation

func (f officeFile) relationsOf(name string) (all relations, err error) {
	folder, base := path.Split(name)
	root, err := f.xml(folder + "_rels/" + base + ".rels")
	for _, e := range root.find("Relationship") {
		target := e.attribute("Target")
		switch {
		case e.attribute("TargetMode") == "External":
		case path.IsAbs(target):
			target = target[1:]
		default:
			target = path.Join(folder, target)
		}
		all = append(all, relation{e.attribute("Id"), path.Base(e.attribute("Type")), target})
	}
	return all, err
}

// target returns that of the relation with this id, or "".
func (all relations) target(id string) string {
	if at := slices.IndexFunc(all, func(r relation) bool { return r.id == id }); at >= 0 {
		return all[at].target
	}
	return ""
}

// targets returns those of the relations of one kind, such as "image".
func (all relations) targets(kind string) (targets []string) {
	for _, r := range all {
		if r.kind == kind {
			targets = append(targets, r.target)
		}
	}
	return targets
}

// officeTexts adds the text of these members, each after the label if there is one. It adds no text twice,
// since first, odd and even pages often have the same header.
func (r *reading) officeTexts(w *wordWriter, label string, names ...string) error {
	for _, name := range names {
		text, err := w.member(name)
		if err == nil && text != "" && !w.added[text] {
			w.added[text] = true
			err = r.addText(label + text)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// officePictures adds those of these members that it has not added before.
func (r *reading) officePictures(w *wordWriter, names []string) error {
	for _, name := range names {
		// These two come with a PNG of the same picture.
		if w.added[name] || slices.Contains([]string{".svg", ".wdp"}, path.Ext(name)) {
			continue
		}
		w.added[name] = true
		data, err := w.file.read(name)
		if err != nil {
			return err
		}
		if document.FormatOf(data) != document.Image {
			r.note("left out the drawing %.100q, which is not PNG, JPEG, WebP, GIF, BMP or TIFF", name)
		} else if err := r.image(data); err != nil {
			return fmt.Errorf("the picture %.100q: %w", name, err)
		}
	}
	return nil
}

// officeObjects adds the charts, diagrams and embedded files under a program's folder, such as "word".
func (r *reading) officeObjects(w *wordWriter, folder string) error {
	file := w.file
	if err := r.officeTexts(w, "", file.members(folder+"/diagrams/data*.xml")...); err != nil {
		return err
	}
	var chartData []string
	for _, name := range file.members(folder + "/charts/chart*.xml") {
		root, err := file.xml(name)
		if err != nil {
			return err
		}
		if text := chartText(root); text == "" {
			r.note("left out a chart, whose values are not saved with it")
		} else if err := r.addText(text); err != nil {
			return err
		}
		related, _ := file.relationsOf(name) // without them, the chart's workbook is read as an attachment
		chartData = append(chartData, related.targets("package")...)
	}
	for _, name := range file.members(folder + "/embeddings/?*") {
		if slices.Contains(chartData, name) {
			continue
		}
		data, err := file.read(name)
		if err == nil {
			err = r.attachment(path.Base(name), data)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// chartText returns a chart's titles, and a row for each point of each series. It is "" if there is no point.
func chartText(root *element) string {
	var titles, rows []string
	for _, title := range root.find("t") {
		titles = append(titles, title.text)
	}
	for _, series := range root.find("ser") {
		name := ""
		for _, v := range series.child("tx").find("v") {
			name += v.text
		}
		labels := map[string]string{}
		for _, point := range cmp.Or(series.child("cat"), series.child("xVal")).find("pt") {
			labels[point.attribute("idx")] = cmp.Or(point.child("v"), point).text
		}
		for _, point := range cmp.Or(series.child("val"), series.child("yVal")).find("pt") {
			rows = append(rows, strings.Join([]string{name, labels[point.attribute("idx")], cmp.Or(point.child("v"), point).text}, cellSeparator))
		}
	}
	if rows == nil {
		return ""
	}
	return "Chart: " + strings.Join(titles, " ") + "\n" + strings.Join(rows, "\n")
}

// slides reads a .pptx: each slide that is shown, with its pictures, notes and comments.
func (r *reading) slides(file officeFile) error {
	const main = "ppt/presentation.xml"
	root, errRoot := file.xml(main)
	slides, errSlides := file.relationsOf(main)
	if err := cmp.Or(errRoot, errSlides); err != nil {
		return err
	}
	w := newWordWriter(file)
	var hidden, shown []string
	for i, entry := range root.child("presentation", "sldIdLst").all("sldId") {
		name := slides.target(entry.attribute("id"))
		slide, err := file.xml(name)
		if err != nil {
			return err
		}
		if slide.child("sld") == nil {
			return damagedOffice(fmt.Errorf("slide %d is missing", i+1))
		}
		if show := slide.child("sld").attribute("show"); show != "" && !isTrue(show) {
			hidden = append(hidden, name)
			continue
		}
		shown = append(shown, name)
		if err := r.slide(w, i+1, name); err != nil {
			return err
		}
	}
	file.hide(hidden, shown)
	return r.officeObjects(w, "ppt")
}

func (r *reading) slide(w *wordWriter, number int, name string) error {
	related, errRelated := w.file.relationsOf(name)
	text, errText := w.member(name)
	if err := cmp.Or(errRelated, errText); err != nil {
		return err
	}
	if err := cmp.Or(r.countPages(1), r.addText(fmt.Sprintf("Slide %d\n\n%s", number, text))); err != nil {
		return err
	}
	templates := related.targets("slideLayout")
	for _, layout := range related.targets("slideLayout") {
		masters, _ := w.file.relationsOf(layout) // a slide can be read without
		templates = append(templates, masters.targets("slideMaster")...)
	}
	w.skipsPlaceholders = true // which in a template say "Click to add a title"
	err := r.officeTexts(w, "", templates...)
	w.skipsPlaceholders = false
	return cmp.Or(err,
		r.officeTexts(w, "Speaker's notes: ", related.targets("notesSlide")...),
		r.officeTexts(w, "Comments: ", related.targets("comments")...),
		r.officePictures(w, related.targets("image")))
}
