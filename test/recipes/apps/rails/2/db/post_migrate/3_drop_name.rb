class DropName < ActiveRecord::Migration[6.1]
  def up
    execute "drop function if exists copy_name cascade"
    remove_column :customers, :name, if_exists: true
  end
end
