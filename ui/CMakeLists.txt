# The window does no heavy arithmetic, and -O1 builds it much sooner.
set(ui_private_libraries Qt6::Svg QCustomPlotQt6::QCustomPlotQt6)

trainyard_precompiled(ui
  HEADERS ${standard_headers} <QtCore> <QAction> <QApplication> <QBoxLayout> <QDialog> <QLabel> <QPainter>
          <QStyledItemDelegate> <QTableView> <QToolButton> <qevent.h>
  LINK fmt::fmt nlohmann_json::nlohmann_json Qt6::Widgets ${ui_private_libraries}
  OPTIONS -O1)

trainyard_module(ui
  SOURCES
    charts/chart.cpp charts/chart_bar.cpp charts/chart_files.cpp charts/chart_grid.cpp charts/curves.cpp
    charts/drawing.cpp charts/history.cpp charts/readout.cpp charts/series.cpp charts/ticks.cpp
    editor/card_picker.cpp editor/data_tab.cpp editor/histogram.cpp editor/live_plan.cpp editor/memory_bar.cpp
    editor/plan_card.cpp editor/recipe_call.cpp editor/recipe_document.cpp editor/recipe_editor.cpp
    editor/recipe_form.cpp editor/sample_view.cpp editor/start_view.cpp editor/yaml_pane.cpp
    models/background.cpp models/checkpoint_inspector.cpp models/checkpoint_rows.cpp models/command_log.cpp
    models/dropped.cpp models/invocation.cpp models/other_data.cpp models/preferences.cpp models/queue_model.cpp
    models/recipe_draft.cpp
    models/recipe_files.cpp models/run_rows.cpp models/run_selection.cpp models/run_snapshot.cpp models/run_watcher.cpp
    models/speaker.cpp models/table_model.cpp models/trouble.cpp models/wording.cpp
    pages/chat_view.cpp pages/checkpoints_page.cpp pages/command_dialog.cpp pages/dashboard.cpp pages/export_dialog.cpp
    pages/file_view.cpp pages/main_window.cpp pages/new_page.cpp pages/queue_page.cpp pages/resume_dialog.cpp
    pages/runs_page.cpp pages/try_page.cpp
    theme/desktop.cpp theme/icons.cpp theme/theme.cpp
    widgets/banner.cpp widgets/command_bar.cpp widgets/details_pane.cpp widgets/parts.cpp widgets/run_header.cpp
    widgets/run_list.cpp widgets/samples_view.cpp widgets/sampling_form.cpp widgets/setting_field.cpp
    widgets/setup_banner.cpp widgets/tensor_card.cpp widgets/text_view.cpp widgets/tile.cpp widgets/transcript.cpp
    widgets/verdict_view.cpp widgets/vitals_panel.cpp
  PUBLIC Qt6::Widgets trainyard::run
  PRIVATE ${ui_private_libraries} Qt6::DBus
  PRECOMPILED ui)
target_compile_options(trainyard_ui PRIVATE -O1)
set_target_properties(trainyard_ui PROPERTIES AUTOMOC ON AUTOGEN_ORIGIN_DEPENDS OFF)

file(GLOB ui_resources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/resources/icons/* ${PROJECT_SOURCE_DIR}/resources/themes/*)
qt_add_resources(trainyard_ui window PREFIX / BASE ${PROJECT_SOURCE_DIR}/resources FILES ${ui_resources})
