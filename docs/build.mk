MAN_PAGES := $(wildcard docs/man/*.[1-8])
LINT_TARGETS += lint-man

.PHONY: lint-man

# The pages carry no date, which would only go stale.
lint-man:
	@command -v mandoc >/dev/null || { echo 'mandoc is missing: run make setup' >&2; exit 1; }
	@! mandoc -T lint -W warning $(MAN_PAGES) 2>&1 | grep -v 'missing date'

# Prints "PAGE NAME.SECTION" for each name in each page's NAME line.
list_man_names = awk 'FNR == 1 { names = ""; inside = 0; section = substr(FILENAME, length(FILENAME)) } \
	inside { names = names " " $$0 } \
	inside && sub(/ \\- .*/, "", names) { \
		gsub(/[\\,]/, "", names); count = split(names, name); \
		for (i = 1; i <= count; i++) print FILENAME, name[i] "." section; nextfile } \
	/^\.SH NAME/ { inside = 1 }' $(MAN_PAGES)

.PHONY: install-man uninstall-man

install-man:
	$(list_man_names) | while read -r page name; do \
		target='$(DESTDIR)$(MANDIR)'/man$${name##*.}/$$name; \
		install -Dm 644 $$page "$${target%/*}/$${page##*/}" || exit; \
		[ $$name = $${page##*/} ] || ln -sf $${page##*/} "$$target" || exit; \
	done

uninstall-man:
	$(list_man_names) | while read -r page name; do \
		folder='$(DESTDIR)$(MANDIR)'/man$${name##*.}; \
		rm -f "$$folder/$$name" "$$folder/$${page##*/}" || exit; \
	done
