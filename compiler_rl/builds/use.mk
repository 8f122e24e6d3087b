# Written by `compiler-rl shrink`, format version 1. Applies the result in this folder:
#   include path/to/use.mk          or          make -f Makefile -f path/to/use.mk

ifndef compiler_rl_file
compiler_rl_file := $(lastword $(MAKEFILE_LIST))
compiler_rl_folder := $(abspath $(dir $(compiler_rl_file)))

# The objects and images, as their commands name them and relative to this folder.
compiler_rl_names :=@NAMES@
compiler_rl_paths :=@PATHS@
# The programs that compile and link, and for each link its folder, how it names its program, and that.
compiler_rl_tools :=@TOOLS@
compiler_rl_links :=@LINKS@
compiler_rl_has_subfolders :=@SUBFOLDERS@

compiler_rl_quote = '$(subst ','\'',$1)'
compiler_rl_decisions := $(call compiler_rl_quote,$(compiler_rl_folder)/decisions.txt)
compiler_rl_shims = $(shell compiler-rl-cc --shims $(call compiler_rl_quote,$(compiler_rl_folder)) $1)$(if $(filter 0,$(.SHELLSTATUS)),,$(error compiler-rl-cc cannot apply $(compiler_rl_folder)))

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

# Whatever runs a compiler or linker by name finds a shim on PATH. One that is named by its path
# is replaced with its shim, in each variable that can be expanded without side effects.
compiler_rl_usual := CC CXX LD CCLD CXXLD LINK LINKER
compiler_rl_is_tool = $(filter $(compiler_rl_tools) clang% ld.lld%,$(notdir $1))
compiler_rl_is_tame = $(or $(filter $1,$(compiler_rl_usual)),$(filter simple,$(flavor $1)),$(filter 1,$(words $(value $1))))
compiler_rl_may_name = $(or $(filter $1,$(compiler_rl_usual)),$(strip $(foreach t,$(compiler_rl_tools) clang,$(findstring $t,$(value $1)))))
compiler_rl_variables = $(foreach v,$(filter-out compiler_rl_% MAKE% .%,$(.VARIABLES)),\
  $(if $(and $(filter-out automatic,$(origin $v)),$(call compiler_rl_may_name,$v),$(call compiler_rl_is_tame,$v)),$v))
compiler_rl_programs = $(sort $(foreach w,$($1),$(if $(and $(findstring /,$w),$(call compiler_rl_is_tool,$w),$(wildcard $w)),$w)))
# A recursive variable stays so, as it may depend on the target.
compiler_rl_replace = $(if $(filter simple,$(flavor $1)),\
  $(eval override $1 := $$(patsubst $2,$3,$$($1))),\
  $(eval override $1 = $$(patsubst $2,$3,$(value $1))))
compiler_rl_apply_to = $(if $(findstring compiler-rl-cc,$($1)),,$(foreach program,$(call compiler_rl_programs,$1),\
  $(call compiler_rl_replace,$1,$(program),$(call compiler_rl_shims,$(call compiler_rl_quote,$(program))))))

compiler_rl_is_here = $(shell test . -ef $(call compiler_rl_quote,$(compiler_rl_folder)/$1) && echo yes)
compiler_rl_check_link = $(if $(and $(filter path command,$(word 2,$1) $(origin CC)),$(call compiler_rl_is_here,$(firstword $1))),\
  $(if $(filter $(lastword $1) clang% ld.lld%,$(notdir $(foreach v,$(compiler_rl_variables),$($v)))),,\
    $(error The result cannot reach the link, as no variable names $(lastword $1). Let the Makefile use $$(CC), $$(CXX) or $$(LD))))

# Make expands GPATH once it has read every makefile, so this file may come before CC or PATH is set.
GPATH += $(if $(compiler_rl_applied),,$(eval compiler_rl_applied := yes)$(strip \
  $(foreach link,$(compiler_rl_links),$(call compiler_rl_check_link,$(subst |, ,$(link))))\
  $(foreach name,$(compiler_rl_variables),$(call compiler_rl_apply_to,$(name)))\
  $(eval override PATH := $$(call compiler_rl_shims,--path $$(call compiler_rl_quote,$$(PATH))):$$(PATH))$(eval export PATH)))
endif
