# Written by `compiler-rl shrink`, format version 1. Applies the result in this folder:
#   include path/to/use.mk          or          make -f Makefile -f path/to/use.mk

ifndef compiler_rl_file
compiler_rl_file := $(lastword $(MAKEFILE_LIST))
compiler_rl_folder := $(abspath $(dir $(compiler_rl_file)))

# The objects and images, as their commands name them and relative to this folder.
compiler_rl_names :=@NAMES@
compiler_rl_paths :=@PATHS@
# The programs that compile and link, and FOLDER|PROGRAM for each link.
compiler_rl_tools :=@TOOLS@
compiler_rl_links :=@LINKS@
compiler_rl_has_subfolders :=@SUBFOLDERS@

compiler_rl_quote = '$(subst ','\'',$1)'
compiler_rl_decisions := $(call compiler_rl_quote,$(compiler_rl_folder)/decisions.txt)
compiler_rl_launcher := env $(call compiler_rl_quote,COMPILER_RL_POLICY=$(compiler_rl_folder)) compiler-rl-cc

ifeq ($(filter extra-prereqs,$(.FEATURES)),)
$(error $(compiler_rl_file) needs GNU Make 4.3 or newer. Upgrade make)
endif
ifeq ($(shell test -f $(compiler_rl_decisions) && echo found),)
$(error $(compiler_rl_decisions) is missing. Run `compiler-rl shrink` again, and name use.mk by a path without spaces)
endif
ifeq ($(shell command -v compiler-rl-cc || true),)
$(error compiler-rl-cc is not on PATH. Install compiler-rl, or activate its environment)
endif

# Make cannot hold a name with a space in a list.
ifeq ($(words $(compiler_rl_folder)),1)
export MAKEFILES := $(filter-out $(compiler_rl_folder)/use.mk,$(MAKEFILES)) $(compiler_rl_folder)/use.mk
compiler_rl_paths := $(abspath $(addprefix $(compiler_rl_folder)/,$(compiler_rl_paths)))
compiler_rl_names += $(compiler_rl_paths) $(patsubst $(CURDIR)/%,%,$(compiler_rl_paths))
else ifneq ($(compiler_rl_has_subfolders),)
$(error Make cannot hand $(compiler_rl_folder)/use.mk to the makes of other folders. Move it to a path without spaces)
endif

# This copy tells which result the objects were built with, whatever the dates of the files.
$(sort $(compiler_rl_names)): .EXTRA_PREREQS += .compiler-rl-result
.compiler-rl-result: $(shell cmp -s $(compiler_rl_decisions) .compiler-rl-result || echo .compiler-rl-changed)
	@cat $(compiler_rl_decisions) > $@
.PHONY: .compiler-rl-changed

compiler_rl_variables := CC CXX LD CCLD CXXLD LINK LINKER
compiler_rl_runs = $(filter $1,$(notdir $2))
compiler_rl_is_plain = $(if $(findstring compiler-rl-cc,$($1)),,$(call compiler_rl_runs,$(compiler_rl_tools) clang% ld.lld%,$($1)))
# A recursive variable stays so, as it may depend on the target.
compiler_rl_wrap = $(if $(filter simple,$(flavor $1)),\
  $(eval override $1 := $$(compiler_rl_launcher) $$($1)),\
  $(eval override $1 = $$(compiler_rl_launcher) $(value $1)))
compiler_rl_is_here = $(shell test . -ef $(call compiler_rl_quote,$(compiler_rl_folder)/$1) && echo yes)
compiler_rl_check_link = $(if $(call compiler_rl_is_here,$(firstword $1)),\
  $(if $(call compiler_rl_runs,$(lastword $1) clang% ld.lld%,$(foreach v,$(compiler_rl_variables),$($v))),,\
    $(error The result cannot reach the link, as none of $(compiler_rl_variables) names $(lastword $1). Let the Makefile use one of them)))
compiler_rl_check_recipes = $(foreach found,\
  $(shell grep -sEHnom1 '^	(.*(&&|;))?([-@+ ]|[$$][({][A-Za-z_]+[)}])*([^ ]*/)?(clang(\+\+)?|ld\.lld)(-[0-9]+)? ' $(foreach f,$(filter-out %.d,$(MAKEFILE_LIST)),$(call compiler_rl_quote,$f)) </dev/null | cut -d: -f1,2),\
  $(warning $(found) runs the compiler or linker by name, so the result is not applied there. Use $$(CC), $$(CXX) or $$(LD)))

# Make expands GPATH once it has read every makefile, so this file may come before CC is set.
GPATH += $(if $(compiler_rl_applied),,$(eval compiler_rl_applied := yes)$(strip \
  $(foreach link,$(compiler_rl_links),$(call compiler_rl_check_link,$(subst |, ,$(link))))\
  $(compiler_rl_check_recipes)\
  $(foreach name,$(compiler_rl_variables),$(if $(call compiler_rl_is_plain,$(name)),$(call compiler_rl_wrap,$(name))))))
endif
