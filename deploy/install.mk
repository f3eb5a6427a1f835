# make install, uninstall, man and deb.
PREFIX ?= /usr/local
SHARE = $(DESTDIR)$(PREFIX)/share
MADE := $(BUILD)/share
MANUALS := swarmctl.1 agentfile.5 agentd.8
UNITS := swarmctl-docker@.service swarmctl-process@.service
# Debian's zsh looks in one folder for packages, and in another for local software.
ZSH_FUNCTIONS = $(SHARE)/zsh/$(if $(filter /usr,$(PREFIX)),vendor-completions,site-functions)
section = man$(subst .,,$(suffix $1))

# Each is MODE:SOURCE:TARGET.
INSTALLED = 755:$(BUILD)/bin/swarmctl:$(DESTDIR)$(PREFIX)/bin/swarmctl \
	755:$(BUILD)/bin/agentd:$(DESTDIR)$(PREFIX)/sbin/agentd \
	$(foreach page,$(MANUALS),644:$(MADE)/$(page):$(SHARE)/man/$(call section,$(page))/$(page)) \
	644:deploy/completions/swarmctl.bash:$(SHARE)/bash-completion/completions/swarmctl \
	644:deploy/completions/swarmctl.zsh:$(ZSH_FUNCTIONS)/_swarmctl \
	644:deploy/completions/swarmctl.fish:$(SHARE)/fish/vendor_completions.d/swarmctl.fish \
	$(foreach unit,$(UNITS),644:$(MADE)/$(unit):$(DESTDIR)$(PREFIX)/lib/systemd/system/$(unit)) \
	644:deploy/systemd/sysusers.conf:$(DESTDIR)$(PREFIX)/lib/sysusers.d/swarmctl.conf \
	644:$(MADE)/agentfile.schema.json:$(SHARE)/swarmctl/agentfile.schema.json \
	$(foreach page,$(wildcard README.md docs/*.md),644:$(page):$(SHARE)/doc/swarmctl/$(page)) \
	644:CHANGELOG.md:$(SHARE)/doc/swarmctl/CHANGELOG.md
field = $(word $1,$(subst :, ,$2))
check_places = $(if $(word 2,$(DESTDIR)$(PREFIX))$(findstring :,$(DESTDIR)$(PREFIX))$(filter-out /%,$(PREFIX)),\
	$(error PREFIX must be an absolute path, and neither it nor DESTDIR may hold a space or a colon))

.PHONY: man install uninstall deb FORCE

man: $(addprefix $(MADE)/,$(MANUALS))

$(addprefix $(MADE)/,$(MANUALS)): $(MADE)/%: deploy/man/% deploy/man/generate $(BUILD)/bin/swarmctl $(BUILD)/bin/agentd
	@mkdir -p $(@D)
	@deploy/man/generate $(BUILD)/bin $< >$@.part && mv $@.part $@

$(MADE)/agentfile.schema.json: $(BUILD)/bin/swarmctl
	@mkdir -p $(@D)
	@$< schema >$@.part && mv $@.part $@

# Forced, as they name PREFIX.
$(MADE)/swarmctl-%@.service: deploy/systemd/common.service deploy/systemd/%.service FORCE
	@mkdir -p $(@D)
	@sed -e 's|@PREFIX@|$(PREFIX)|g' -e 's|@RUNTIME@|$*|g' $(filter %.service,$^) >$@.part && mv -f $@.part $@

# `install` unlinks its target first, so the agents that run from it are not disturbed.
install: all
	@$(check_places)$(MAKE) -s $(filter $(MADE)/%,$(subst :, ,$(INSTALLED)))
	@$(foreach file,$(INSTALLED),install -D -m $(subst :, ,$(file)) &&) echo "Installed in $(DESTDIR)$(PREFIX)"

uninstall:
	@$(check_places)rm -f $(foreach file,$(INSTALLED),$(call field,3,$(file)))
	@rm -rf $(SHARE)/swarmctl $(SHARE)/doc/swarmctl

deb: all
	@scripts/install-packages deb
	@scripts/make-deb $(VERSION) $(BUILD)
