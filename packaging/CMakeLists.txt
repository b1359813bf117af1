# The layout of `cmake --install` and of the packages. Every link is relative, so an installation can be moved.

set(private lib/trainyard)
set(programs trainyard trainyard-engine trainyard-gui)
set(binaries ${programs} trainyard_engine_module)
if(TARGET trainyard-arrow)
  list(APPEND binaries trainyard-arrow)
endif()
install(TARGETS ${binaries} DESTINATION ${private})
# The tarball bundles its libraries in this folder. Unlike a RUNPATH, an RPATH also applies to their dependencies.
# Set it in the build too: CMake would otherwise pad it with empty entries, which mean the working directory.
set_target_properties(${binaries} PROPERTIES INSTALL_RPATH "$ORIGIN/libraries" BUILD_WITH_INSTALL_RPATH ON)
foreach(program ${programs})
  target_link_options(${program} PRIVATE LINKER:--disable-new-dtags)
endforeach()

function(install_link folder name target)
  install(CODE "
    file(MAKE_DIRECTORY \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/${folder}\")
    file(CREATE_LINK ${target} \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/${folder}/${name}\" SYMBOLIC)
    list(APPEND CMAKE_INSTALL_MANIFEST_FILES \"\${CMAKE_INSTALL_PREFIX}/${folder}/${name}\")")
endfunction()
foreach(program ${programs})
  install_link(bin ${program} ../${private}/${program})
endforeach()
install_link(${private} configs ../../share/trainyard/configs)

set(schema ${CMAKE_CURRENT_BINARY_DIR}/recipe.schema.json)
set(man_page ${CMAKE_CURRENT_BINARY_DIR}/trainyard.1.gz)
add_custom_command(OUTPUT ${schema} ${man_page}
  COMMAND trainyard settings --schema > ${schema}
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/man-page.sh $<TARGET_FILE:trainyard> ${man_page}
  DEPENDS ${programs} man-page.sh)
add_custom_target(installable ALL DEPENDS ${schema} ${man_page})

install(FILES ${schema} DESTINATION share/trainyard)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/configs DESTINATION share/trainyard
        REGEX "/configs/(runs|data/asterisk)$" EXCLUDE
        PATTERN *.sh PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
install(FILES ${man_page} DESTINATION share/man/man1)
install_link(share/man/man1 trainyard-engine.1.gz trainyard.1.gz)
install_link(share/man/man1 trainyard-gui.1.gz trainyard.1.gz)
install(FILES completion.bash DESTINATION share/bash-completion/completions RENAME trainyard)
install(FILES org.trainyard.Trainyard.desktop DESTINATION share/applications)
install(FILES org.trainyard.Trainyard.metainfo.xml DESTINATION share/metainfo)
install(FILES ${PROJECT_SOURCE_DIR}/resources/icons/trainyard.svg DESTINATION share/icons/hicolor/scalable/apps
        RENAME org.trainyard.Trainyard.svg)
install(FILES ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/CHANGELOG.md ${PROJECT_SOURCE_DIR}/LICENSE
        DESTINATION share/doc/trainyard)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs DESTINATION share/doc/trainyard)
install_link(share/doc/trainyard copyright LICENSE)
install_link(share/doc/trainyard configs ../../trainyard/configs)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_NAME trainyard)
set(CPACK_PACKAGE_CONTACT "The Trainyard developers")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "workbench for fine-tuning language, speech and image models")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
    "Edit a recipe, train it on one GPU or many, watch it live, pause, resume\nand export. It uses your installed PyTorch, or downloads one.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# These libraries are found at run time and belong to no Debian package.
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS_PRIVATE_DIRS ${torch_root}/lib ${torch_root}/../nvidia/cu13/lib
    ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/pyarrow)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "ca-certificates, python3-venv, qt6-qpa-plugins")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "fonts-inter, fonts-jetbrains-mono")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "bash-completion, dataset-fashion-mnist")
include(CPack)
