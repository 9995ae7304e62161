# Run at every build, with SOURCE and OUTPUT set. It rewrites OUTPUT only if the commit has changed.

# `git archive` puts the commit here, as .gitattributes asks.
set(commit "$Format:%H$")
if(EXISTS "${SOURCE}/.git")
  execute_process(COMMAND git --no-optional-locks -C "${SOURCE}" describe --always --dirty --abbrev=12 --exclude=*
                  OUTPUT_VARIABLE commit OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
elseif(commit MATCHES "^[0-9a-f]+$")
  string(SUBSTRING "${commit}" 0 12 commit)
else()
  set(commit "")
endif()

# A compute node may have no git, and must not build again for that.
if(commit OR NOT EXISTS "${OUTPUT}")
  file(CONFIGURE OUTPUT "${OUTPUT}" CONTENT "\"${commit}\"\n")
endif()
