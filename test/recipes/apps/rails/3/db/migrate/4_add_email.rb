class AddEmail < ActiveRecord::Migration[6.1]
  def up
    add_column :customers, :email, :text
  end
end
